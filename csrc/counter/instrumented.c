/* libc's own functions may be half rewritten at any time, so nothing here calls one. */
#include "instrumented.h"
#include "thread.h"
#include <fcntl.h>
#include <link.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { MOST_PLANNED = 1024, MOST_GENERATED = 8192 };
enum { PAGE = 4096, INT3 = 0xCC, JUMP = 0xE9, JUMP_BYTES = 5, REMEMBERED_BITS = 16 };

struct pair {
    int64_t first;
    int64_t second;
};

/* struct object_plan says what the arrays hold. */
struct object {
    const struct object_plan *plan;
    const struct pair *relocations;
    const struct pair *bodies;
    const struct pair *jumps;
    const struct pair *instructions;
    const uint8_t *planned_code;
    const uint8_t *originals;
    const uint8_t *replacements;
    uint8_t *volatile code; /* NULL while it is not installed */
    uint64_t bias;          /* what the loader added to its addresses */
    const struct link_map *installed_for;
};

static struct object objects[MOST_PLANNED + MOST_GENERATED]; /* the planned ones come first */
static volatile int object_count;
static int planned_count;

/* Recent jumps: the target's upper bits, then how far away its instrumented version lies. Each is
   one word, and so needs no lock. */
static volatile uint64_t remembered[1 << REMEMBERED_BITS];

extern char access_entry[], gather_entry[], string_entry[], tile_entry[], jump_entry[],
    context_entry[], enter_phase_entry[], leave_phase_entry[], count_call_entry[],
    consider_window_entry[], trace_block_entry[], trace_access_entry[];

static const struct pair *instruction_at(const struct object *object, int64_t address) {
    uint64_t low = 0;
    uint64_t high = object->plan->instructions;
    if (address < object->instructions[0].first || address > object->instructions[high - 1].first)
        return NULL;
    while (high - low > 1) {
        const uint64_t middle = (low + high) / 2;
        if (object->instructions[middle].first <= address)
            low = middle;
        else
            high = middle;
    }
    return object->instructions[low].first == address ? object->instructions + low : NULL;
}

static uint64_t remember(uint64_t address, uint64_t found) {
    const uint64_t tag = address >> REMEMBERED_BITS;
    remembered[address % (1 << REMEMBERED_BITS)] = tag << 32 | (uint32_t)(found - address);
    return found;
}

uint64_t search_instrumented_address(uint64_t address) {
    for (const struct object *object = objects; object < objects + object_count; object++) {
        const uint8_t *code = object->code;
        const struct pair *found = code ? instruction_at(object, address - object->bias) : NULL;
        if (!found)
            continue;
        const uint64_t target = (uint64_t)code + (uint32_t)found->second;
        const uint64_t tally_index = found->second >> 32;
        if (!tally_index)
            return remember(address, target);
        this_thread()->tallies[tally_index]++; /* an entry in mid-block skips the block's count */
        return target;
    }
    return remember(address, address);
}

uint64_t instrumented_address(uint64_t address) {
    const uint64_t known = remembered[address % (1 << REMEMBERED_BITS)];
    if (known >> 32 == address >> REMEMBERED_BITS)
        return address + (int32_t)known;
    return search_instrumented_address(address);
}

static void forget_jumps(void) {
    for (int slot = 0; slot < 1 << REMEMBERED_BITS; slot++)
        remembered[slot] = 0;
}

static long protect(uint64_t address, uint64_t size, long rights) {
    return KERNEL(mprotect, address / PAGE * PAGE, size + address % PAGE, rights);
}

static int rewrite_originals(struct object *object) {
    if (!object->plan->bodies)
        return 1;
    const struct pair *last = object->bodies + object->plan->bodies - 1;
    const uint64_t start = object->bias + object->bodies->first;
    const uint64_t size = last->first + last->second - object->bodies->first;
    if (protect(start, size, PROT_READ | PROT_WRITE | PROT_EXEC))
        return 0;
    const uint8_t *replacement = object->replacements;
    for (const struct pair *body = object->bodies; body <= last; body++)
        for (int64_t offset = 0; offset < body->second; offset++)
            *(volatile uint8_t *)(object->bias + body->first + offset) = *replacement++;
    for (const struct pair *jump = object->jumps; jump < object->instructions; jump++) {
        uint8_t *from = (uint8_t *)(object->bias + jump->first);
        *from = JUMP;
        *(volatile int32_t *)(from + 1) = object->code + jump->second - (from + JUMP_BYTES);
    }
    protect(start, size, PROT_READ | PROT_EXEC);
    return 1;
}

static int is_as_planned(const struct object *object) {
    const uint8_t *original = object->originals;
    for (const struct pair *body = object->bodies; body < object->jumps; body++)
        for (int64_t offset = 0; offset < body->second; offset++)
            if (*(const uint8_t *)(object->bias + body->first + offset) != *original++)
                return 0;
    return 1;
}

/* Tries addresses from `highest` down. */
static uint8_t *map_between(int64_t lowest, int64_t highest, int64_t size) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    for (int64_t address = highest / PAGE * PAGE; address >= lowest; address -= 1 << 18) {
        const long mapped = KERNEL(mmap, address, size, PROT_READ | PROT_WRITE, flags, -1, 0);
        if (mapped == address)
            return (uint8_t *)mapped;
        if (mapped >= 0) /* an old kernel took the address for a hint */
            KERNEL(munmap, mapped, size);
    }
    return NULL;
}

/* Within a 32-bit displacement of all that the code refers to. Below the object is best, and
   failing that as far above as can be, since a heap may want to grow there. */
static uint8_t *room_near(const struct object *object) {
    const int64_t size = (object->plan->code_bytes + PAGE) / PAGE * PAGE;
    const int64_t reach = (1L << 31) - PAGE;
    const int64_t lowest = object->bias + object->plan->lowest;
    const int64_t highest = object->bias + object->plan->highest;
    const int64_t floor = highest - reach > 1 << 18 ? highest - reach : 1 << 18;
    uint8_t *below = map_between(floor, lowest - size, size);
    return below ? below
                 : map_between(floor > lowest ? floor : lowest, lowest + reach - size, size);
}

/* Returns NULL, or what went wrong as a key of _FAILURES in counting.py. */
static const char *install(struct object *object, uint64_t bias) {
    object->bias = bias;
    if (!is_as_planned(object))
        return "changed";
    uint8_t *code = room_near(object);
    if (!code)
        return "room";
    for (uint64_t offset = 0; offset < object->plan->code_bytes; offset++)
        code[offset] = object->planned_code[offset];
    *(struct routines *)code = (struct routines){
        access_entry,     gather_entry,          string_entry,      tile_entry,
        jump_entry,       context_entry,         enter_phase_entry, leave_phase_entry,
        count_call_entry, consider_window_entry, trace_block_entry, trace_access_entry};
    for (const struct pair *field = object->relocations; field < object->bodies; field++)
        *(int32_t *)(code + field->first) = field->second + bias - (uint64_t)code;
    if (protect((uint64_t)code, object->plan->code_bytes, PROT_READ | PROT_EXEC))
        return "protected";
    object->code = code;
    if (rewrite_originals(object))
        return NULL;
    object->code = NULL;
    return "protected";
}

static int is_installed_for(const struct object *object, const struct link_map *map) {
    return object->installed_for == map && object->bias == map->l_addr;
}

static void uninstall_if_unloaded(struct object *object) {
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
        if (is_installed_for(object, map))
            return;
    uint8_t *code = object->code;
    object->installed_for = NULL;
    object->code = NULL;
    forget_jumps();
    if (code)
        KERNEL(munmap, code, object->plan->code_bytes);
}

static int is_plan_of(const struct object_plan *planned, const struct stat *file) {
    if (is_on_other_host)
        return (long)planned->file_bytes == file->st_size &&
               (long)planned->modified == file->st_mtime;
    return planned->inode == file->st_ino && planned->device == file->st_dev;
}

static void install_if_planned(const struct link_map *map) {
    for (int index = 0; index < planned_count; index++)
        if (is_installed_for(objects + index, map))
            return;
    struct stat file;
    if (KERNEL(newfstatat, AT_FDCWD, *map->l_name ? map->l_name : "/proc/self/exe", &file, 0))
        return;
    for (int index = 0; index < planned_count; index++) {
        struct object *object = objects + index;
        if (object->installed_for || !is_plan_of(object->plan, &file))
            continue;
        const char *failure = install(object, map->l_addr);
        if (failure)
            report_failure(failure, index);
        object->installed_for = map;
        forget_jumps();
    }
}

/* Brings the installed objects in line with the loader's list. No code of a new one has run yet. */
static void follow_loader(void) {
    for (int index = 0; index < planned_count; index++)
        if (objects[index].installed_for)
            uninstall_if_unloaded(objects + index);
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
        install_if_planned(map);
}

int on_trap(const siginfo_t *cause, ucontext_t *context) {
    if (!context || cause->si_code != SI_KERNEL)
        return 0;
    greg_t *registers = context->uc_mcontext.gregs;
    const uint64_t address = registers[REG_RIP] - 1;
    if (address == _r_debug.r_brk) { /* an empty function, which the loader calls for debuggers */
        if (_r_debug.r_state == RT_CONSISTENT)
            follow_loader();
        registers[REG_RIP] = *(greg_t *)registers[REG_RSP];
        registers[REG_RSP] += 8;
        return 1;
    }
    const uint64_t target = instrumented_address(address);
    if (target != address)
        registers[REG_RIP] = target;
    return target != address;
}

static void lay_out(struct object *object, const struct object_plan *planned) {
    object->plan = planned;
    object->relocations = (const void *)(planned + 1);
    object->bodies = object->relocations + planned->relocations;
    object->jumps = object->bodies + planned->bodies;
    object->instructions = object->jumps + planned->jumps;
    object->planned_code = (const void *)(object->instructions + planned->instructions);
    object->originals = object->planned_code + planned->code_bytes;
    object->replacements = object->originals + planned->body_bytes;
}

int add_generated_code(const struct object_plan *planned) {
    if (object_count == sizeof objects / sizeof *objects)
        return 0;
    lay_out(objects + object_count, planned);
    if (install(objects + object_count, 0))
        return 0;
    object_count++;
    forget_jumps();
    return 1;
}

/* It stays mapped, since a thread may still be in it. */
void drop_generated_code(uint64_t low, uint64_t high) {
    for (int index = planned_count; index < object_count; index++) {
        struct object *object = objects + index;
        const uint64_t first = object->instructions[0].first;
        const uint64_t last = object->instructions[object->plan->instructions - 1].first;
        if (object->code && first < high && low <= last) {
            object->code = NULL;
            forget_jumps();
        }
    }
}

void start_instrumenting(void) {
    const struct object_plan *next = (const void *)(plan + 1);
    planned_count = plan->objects < MOST_PLANNED ? plan->objects : MOST_PLANNED;
    for (int index = 0; index < planned_count; index++) {
        lay_out(objects + index, next);
        next = (const void *)((const char *)next + next->size);
    }
    object_count = planned_count;
    follow_loader();
    if (!protect(_r_debug.r_brk, 1, PROT_READ | PROT_WRITE | PROT_EXEC))
        *(volatile uint8_t *)_r_debug.r_brk = INT3;
    protect(_r_debug.r_brk, 1, PROT_READ | PROT_EXEC);
}

/* Puts the planned copies beside each object as it is loaded, and turns its originals into jumps. */
#include "counter.h"
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_OBJECTS = 1024, MOST_GENERATED = 8192, PAGE = 4096, INT3 = 0xCC, JUMP = 0xE9, REMEMBERED_BITS = 16 };

struct object {
    const struct object_plan *plan;
    const struct pair *relocations, *bodies, *jumps, *instructions;
    const uint8_t *code, *originals, *replacements;
    uint8_t *volatile copies; /* null while it is not installed */
    uint64_t bias;            /* what the loader added to its addresses */
};

const struct plan *plan;
char folder[4096];
int is_counting;
static struct object objects[MOST_OBJECTS + MOST_GENERATED]; /* the plan's, then code made at run time */
static volatile int object_count;
/* Recent jumps: the target's upper bits, then how far away its copy lies. One word, so no lock. */
static volatile uint64_t remembered[1 << REMEMBERED_BITS];

HIDDEN extern char access_entry[], gather_entry[], string_entry[], jump_entry[], context_entry[];

void report_failure(const char *what, long object) {
    char path[sizeof folder + 64];
    snprintf(path, sizeof path, "%s/failed-%s-%ld", folder, what, object);
    close(open(path, O_CREAT | O_WRONLY | O_CLOEXEC, 0600));
}

/* `tally` is set for an address in the middle of a block, where the block's own count is skipped. */
static uint64_t search_for_copy(uint64_t address, uint64_t *tally) {
    for (const struct object *object = objects; object < objects + object_count; object++) {
        const int64_t wanted = address - object->bias;
        uint64_t low = 0, high = object->plan->instructions;
        if (!object->copies || wanted < object->instructions[0].first || wanted > object->instructions[high - 1].first) continue;
        while (high - low > 1) {
            const uint64_t middle = (low + high) / 2;
            *(object->instructions[middle].first <= wanted ? &low : &high) = middle;
        }
        if (object->instructions[low].first != wanted) continue;
        *tally = object->instructions[low].second >> 32;
        return (uint64_t)object->copies + (uint32_t)object->instructions[low].second;
    }
    return address;
}

/* An address that has no copy is its own. */
uint64_t copy_of(uint64_t address) {
    const uint64_t known = remembered[address % (1 << REMEMBERED_BITS)];
    return known >> 32 == address >> REMEMBERED_BITS ? address + (int32_t)known : uncached_copy_of(address);
}

uint64_t uncached_copy_of(uint64_t address) {
    const uint64_t slot = address % (1 << REMEMBERED_BITS), tag = address >> REMEMBERED_BITS;
    uint64_t tally = 0;
    const uint64_t copy = search_for_copy(address, &tally);
    if (tally)
        this_thread()->tallies[tally]++;
    else
        remembered[slot] = tag << 32 | (uint32_t)(copy - address);
    return copy;
}

/* libc's own functions may be half rewritten, so from here on none is called. */
static long protect(uint64_t address, uint64_t size, long rights) {
    long outcome;
    __asm__ volatile("syscall" : "=a"(outcome) : "a"(SYS_mprotect), "D"(address / PAGE * PAGE), "S"(size + address % PAGE), "d"(rights) : "rcx", "r11", "memory");
    return outcome;
}

static int rewrite_originals(struct object *object) {
    if (!object->plan->bodies) return 1;
    const struct pair *last = object->bodies + object->plan->bodies - 1;
    const uint64_t start = object->bias + object->bodies->first, size = last->first + last->second - object->bodies->first;
    const uint8_t *replacement = object->replacements;
    if (protect(start, size, PROT_READ | PROT_WRITE | PROT_EXEC)) return 0;
    for (const struct pair *body = object->bodies; body <= last; body++)
        for (int64_t at = 0; at < body->second; at++) ((volatile uint8_t *)object->bias)[body->first + at] = *replacement++;
    for (const struct pair *jump = object->jumps; jump < object->jumps + object->plan->jumps; jump++) {
        uint8_t *place = (uint8_t *)object->bias + jump->first;
        *place = JUMP;
        *(volatile int32_t *)(place + 1) = object->copies + jump->second - (place + 5);
    }
    protect(start, size, PROT_READ | PROT_EXEC);
    return 1;
}

static int is_as_planned(const struct object *object) {
    const uint8_t *original = object->originals;
    for (const struct pair *body = object->bodies; body < object->bodies + object->plan->bodies; body++)
        for (int64_t at = 0; at < body->second; at++)
            if (((const uint8_t *)object->bias)[body->first + at] != *original++) return 0;
    return 1;
}

/* Within a 32-bit displacement of all that the copies refer to. Below the object is best, and
   failing that as far above as can be, since a heap may want to grow there. */
static uint8_t *room_near(const struct object *object) {
    const int64_t size = (object->plan->code_bytes + PAGE) / PAGE * PAGE, reach = (1L << 31) - PAGE, step = 1 << 18;
    const int64_t lowest = object->bias + object->plan->lowest, highest = object->bias + object->plan->highest;
    const int64_t floor = highest - reach > step ? highest - reach : step;
    const int64_t spans[2][2] = {{lowest - size, floor}, {lowest + reach - size, floor > lowest ? floor : lowest}};
    for (int side = 0; side < 2; side++)
        for (int64_t place = spans[side][0] / PAGE * PAGE; place >= spans[side][1]; place -= step) {
            void *room = mmap((void *)place, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
            if (room == (void *)place) return room;
            if (room != MAP_FAILED) munmap(room, size); /* an old kernel took it for a hint */
        }
    return NULL;
}

static void forget_jumps(void) {
    for (int slot = 0; slot < 1 << REMEMBERED_BITS; slot++) remembered[slot] = 0;
}

static const char *install(struct object *object, uint64_t bias) {
    object->bias = bias;
    if (!is_as_planned(object)) return "changed";
    uint8_t *copies = room_near(object);
    if (!copies) return "room";
    for (uint64_t at = 0; at < object->plan->code_bytes; at++) copies[at] = object->code[at];
    void **routines = (void **)copies;
    routines[0] = access_entry, routines[1] = gather_entry, routines[2] = string_entry, routines[3] = jump_entry, routines[4] = context_entry;
    for (const struct pair *field = object->relocations; field < object->relocations + object->plan->relocations; field++)
        *(int32_t *)(copies + field->first) = field->second + bias - (uint64_t)copies;
    if (protect((uint64_t)copies, object->plan->code_bytes, PROT_READ | PROT_EXEC)) return "protected";
    object->copies = copies;
    if (rewrite_originals(object)) return NULL;
    object->copies = NULL;
    return "protected";
}

/* Brings the installed objects in line with the loader's list. No code of a new one has run yet. */
static void follow_loader(void) {
    static const struct link_map *installed_for[MOST_OBJECTS];
    char is_loaded[MOST_OBJECTS] = {0};
    struct stat file;
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        int index = 0;
        while (index < plan->objects && (installed_for[index] != map || objects[index].bias != map->l_addr)) index++;
        if (index < plan->objects) {
            is_loaded[index] = 1;
            continue;
        }
        if (stat(*map->l_name ? map->l_name : "/proc/self/exe", &file)) continue;
        for (index = 0; index < plan->objects; index++) {
            if (installed_for[index] || objects[index].plan->inode != file.st_ino || objects[index].plan->device != file.st_dev) continue;
            const char *failure = install(objects + index, map->l_addr);
            if (failure) report_failure(failure, index);
            installed_for[index] = map, is_loaded[index] = 1;
            forget_jumps();
        }
    }
    for (int index = 0; index < plan->objects; index++) {
        uint8_t *copies = objects[index].copies;
        if (is_loaded[index] || !installed_for[index]) continue;
        installed_for[index] = NULL, objects[index].copies = NULL;
        forget_jumps();
        if (copies) munmap(copies, objects[index].plan->code_bytes);
    }
}

int handle_trap(uint64_t *instruction_pointer, uint64_t *stack_pointer) {
    const uint64_t address = *instruction_pointer - 1;
    if (address == _r_debug.r_brk) { /* an empty function, which the loader calls for debuggers */
        const int saved = errno;
        if (_r_debug.r_state == RT_CONSISTENT) follow_loader();
        errno = saved;
        *instruction_pointer = *(uint64_t *)*stack_pointer;
        *stack_pointer += 8;
        return 1;
    }
    const uint64_t copy = copy_of(address);
    if (copy != address) *instruction_pointer = copy;
    return copy != address;
}

static struct object laid_out(const struct object_plan *planned) {
    struct object object = {planned, (const void *)(planned + 1)};
    object.bodies = object.relocations + planned->relocations;
    object.jumps = object.bodies + planned->bodies;
    object.instructions = object.jumps + planned->jumps;
    object.code = (const void *)(object.instructions + planned->instructions);
    object.originals = object.code + planned->code_bytes;
    object.replacements = object.originals + planned->body_bytes;
    return object;
}

int add_generated_copy(const struct object_plan *planned) {
    if (object_count == sizeof objects / sizeof *objects) return 0;
    objects[object_count] = laid_out(planned);
    if (install(objects + object_count, 0)) return 0;
    object_count++;
    forget_jumps();
    return 1;
}

/* They stay mapped, since a thread may still be in one. */
void drop_generated_copies(uint64_t low, uint64_t high) {
    for (struct object *object = objects + plan->objects; object < objects + object_count; object++) {
        const uint64_t first = object->instructions->first, last = object->instructions[object->plan->instructions - 1].first;
        if (object->copies && first < high && low <= last) object->copies = NULL, forget_jumps();
    }
}

static const struct plan *read_plan(void) {
    char path[sizeof folder + 8];
    struct stat file;
    snprintf(path, sizeof path, "%s/plan", folder);
    const int opened = open(path, O_RDONLY | O_CLOEXEC);
    if (opened < 0 || fstat(opened, &file)) return NULL;
    const struct plan *whole = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, opened, 0);
    close(opened);
    if (whole == MAP_FAILED || whole->objects > MOST_OBJECTS) return NULL;
    const struct object_plan *next = (const void *)(whole + 1);
    for (; object_count < whole->objects; object_count++) {
        objects[object_count] = laid_out(next);
        next = (const void *)((const char *)next + next->size);
    }
    return whole;
}

static void start_process(void) {
    const int saved = errno;
    const char *given = getenv("OBJBLAS_COUNTS");
    uint64_t tallies = 0;
    snprintf(folder, sizeof folder, "%s", given ? given : "");
    if (given && (plan = read_plan())) {
        prepare_shared_cache();
        prepare_threads();
        enter_thread();
        syscall(SYS_arch_prctl, 0x1004 /* ARCH_GET_GS */, &tallies);
    }
    if ((is_counting = tallies != 0)) {
        take_over_traps();
        follow_loader();
        if (!protect(_r_debug.r_brk, 1, PROT_READ | PROT_WRITE | PROT_EXEC)) *(volatile uint8_t *)_r_debug.r_brk = INT3;
        protect(_r_debug.r_brk, 1, PROT_READ | PROT_EXEC);
    }
    errno = saved;
}

__attribute__((constructor)) void start_counting(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_process);
}

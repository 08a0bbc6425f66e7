#include "unwinder.h"
#include "frame_tables.h"
#include "machine_code.h"

enum { MOST_STEPS = 1 << 14, BUCKET_BITS = 7, LARGEST_VARIABLE_FRAME = 1 << 16 };

static const uint64_t ADDRESS_BITS = (1ull << 52) - 1; /* Arm signs a return address above them */
static const uint64_t RETURN_KEY = 1ull << 63;
static const uint64_t BUCKET_KEY = 1ull << 62;

static struct cached_row *entry_for(const struct unwinder *unwinder, uint64_t key) {
    return unwinder->cache->entries + (key * 0x9E3779B97F4A7C15 >> (64 - CACHED_ROW_BITS));
}

static int recall(const struct unwinder *unwinder, uint64_t key, struct row *row) {
    struct cached_row *entry = entry_for(unwinder, key);
    const uint32_t version = __atomic_load_n(&entry->version, __ATOMIC_ACQUIRE);
    if (version % 2 || entry->key != key || entry->epoch != unwinder->epoch)
        return 0;
    *row = entry->row;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return __atomic_load_n(&entry->version, __ATOMIC_RELAXED) == version;
}

static void remember(const struct unwinder *unwinder, uint64_t key, const struct row *row) {
    struct cached_row *entry = entry_for(unwinder, key);
    uint32_t even = entry->version & ~1u;
    if (!__atomic_compare_exchange_n(&entry->version, &even, even + 1, 0, __ATOMIC_ACQ_REL,
                                     __ATOMIC_RELAXED))
        return;
    entry->epoch = unwinder->epoch;
    entry->key = key;
    entry->row = *row;
    __atomic_store_n(&entry->version, even + 2, __ATOMIC_RELEASE);
}

/* For an instruction that was interrupted. There are many of those, so neighbours share an entry
   where they can. Returns 0 if it is in no code. */
static int find_interrupted_row(struct unwinder *unwinder, uint64_t address, struct row *row) {
    const uint64_t bucket = BUCKET_KEY | address >> BUCKET_BITS;
    if (recall(unwinder, bucket, row) && row->low <= address && address < row->high)
        return 1;
    if (recall(unwinder, address, row))
        return 1;
    uint64_t frame_index;
    if (!unwinder->find_code(unwinder, address, &frame_index))
        return 0;
    if (row_from_table(&unwinder->code, frame_index, address, row)) {
        remember(unwinder, bucket, row);
        return 1;
    }
    if (!row_from_code(&unwinder->code, address, row))
        row->cfa.kind = UNKNOWN;
    remember(unwinder, address, row);
    return 1;
}

/* Returns 0 if it cannot be a return address. That catches a table which is wrong. */
static int find_callers_row(struct unwinder *unwinder, uint64_t address, struct row *row) {
    if (recall(unwinder, RETURN_KEY | address, row))
        return 1;
    uint64_t frame_index;
    uint8_t first_byte;
    if (!read_bytes(&unwinder->code, address - 1, &first_byte, 1))
        return 0;
    const int is_after_call = follows_call(&unwinder->code, address);
    if (!unwinder->find_code(unwinder, address - 1, &frame_index))
        return 0;
    const int is_in_table = row_from_table(&unwinder->code, frame_index, address - 1, row);
    if (!is_after_call && !(is_in_table && row->is_signal_frame))
        return 0;
    if (!is_in_table && !row_from_code(&unwinder->code, address, row))
        row->cfa.kind = UNKNOWN;
    remember(unwinder, RETURN_KEY | address, row);
    return 1;
}

static int is_known(const struct registers *registers, int number) {
    return registers->known >> number & 1;
}

static void set_register(struct registers *registers, int number, uint64_t value) {
    registers->values[number] = value;
    registers->known |= 1ull << number;
}

static int evaluate(struct reader *stack, const struct registers *registers, uint64_t cfa,
                    struct rule rule, uint64_t *value) {
    if (rule.kind != SUM && rule.kind != LOADED)
        return 0;
    if (rule.base != CFA && !is_known(registers, rule.base))
        return 0;
    *value = (rule.base == CFA ? cfa : registers->values[rule.base]) + rule.offset;
    return rule.kind == SUM || read_bytes(stack, *value, value, sizeof *value);
}

static int step_to_caller(struct unwinder *unwinder, const struct row *row,
                          const struct registers *own, struct registers *caller) {
    uint64_t cfa;
    if (row->cfa.base == CFA || !evaluate(&unwinder->stack, own, 0, row->cfa, &cfa))
        return 0;
    cfa += row->cfa_addend;
    caller->known = 0;
    set_register(caller, STACK_POINTER, cfa);
    for (int index = 0; index < SAVED_COUNT; index++) {
        const int number = SAVED_REGISTERS[index];
        struct rule rule = row->saved[index];
        if (rule.kind == UNCHANGED)
            rule = (struct rule){0, SUM, number};
        uint64_t value;
        if (evaluate(&unwinder->stack, own, cfa, rule, &value))
            set_register(caller, number, value);
    }
    const int link = SAVED_REGISTERS[RETURN_ADDRESS];
    if (!is_known(caller, link))
        return 0;
    caller->address = caller->values[link] & ADDRESS_BITS;
    caller->known &= ~(1ull << link);
    /* A signal's handler may have a stack of its own, anywhere. */
    return cfa >= own->values[STACK_POINTER] || row->is_signal_frame;
}

/* Tries frame pointers from `low` to `high`, for one that leads to a return address. If
   `is_strict`, that must follow a direct call of this very function. */
static int search_frame_pointer(struct unwinder *unwinder, const struct row *row,
                                struct registers *own, uint64_t low, uint64_t high, int is_strict) {
    struct registers caller;
    for (uint64_t candidate = (low + 15) / 16 * 16; candidate <= high; candidate += 16) {
        set_register(own, FRAME_POINTER, candidate);
        if (!step_to_caller(unwinder, row, own, &caller) || caller.address < READER_BYTES)
            continue;
        if (is_strict ? target_of_call(&unwinder->code, caller.address) == row->function
                      : follows_call(&unwinder->code, caller.address))
            return 1;
    }
    return 0;
}

/* Of a sleeping thread's registers, the kernel shows only the stack pointer. The frame pointer lies
   above that by what the function's prologue takes, and by any arrays of variable size. */
static int recover_frame_pointer(struct unwinder *unwinder, const struct row *row,
                                 struct registers *own, int allows_arrays) {
    struct frame_size size;
    if (!row->function || !read_prologue(&unwinder->code, row->function, &size))
        return 0;
    const uint64_t low = own->values[STACK_POINTER] + size.least;
    const uint64_t high = low + (allows_arrays ? LARGEST_VARIABLE_FRAME : size.slack);
    return search_frame_pointer(unwinder, row, own, low, high, 1) ||
           search_frame_pointer(unwinder, row, own, low, low + size.slack, 0);
}

/* Returns whether it broke off after a frame pointer had to be searched for. */
static int walk(struct unwinder *unwinder, struct registers registers, struct call_stack *stack,
                int allows_arrays) {
    int certain_count = MOST_FRAMES; /* later frames stand only if they lead to the first */
    struct registers caller;
    struct row row;
    stack->count = 0;
    stack->is_whole = 0;
    int has_row = find_interrupted_row(unwinder, registers.address, &row);
    for (int step = 0; has_row && step < MOST_STEPS && stack->count < MOST_FRAMES; step++) {
        stack->top = registers.values[STACK_POINTER];
        if (row.saved[RETURN_ADDRESS].kind == UNDEFINED) {
            stack->is_whole = 1;
            return 0;
        }
        if (row.cfa.base == FRAME_POINTER && !is_known(&registers, FRAME_POINTER)) {
            certain_count = stack->count < certain_count ? stack->count : certain_count;
            if (!recover_frame_pointer(unwinder, &row, &registers, allows_arrays))
                break;
        }
        if (!step_to_caller(unwinder, &row, &registers, &caller))
            break;
        const uint64_t callee = row.function;
        const int was_interrupted = row.is_signal_frame;
        has_row = was_interrupted ? find_interrupted_row(unwinder, caller.address, &row)
                                  : find_callers_row(unwinder, caller.address, &row);
        /* The reader looks one byte before each address, to be within the call. */
        if (has_row && !(callee && callee == row.function))
            stack->return_addresses[stack->count++] = caller.address + was_interrupted;
        registers = caller;
    }
    stack->count = stack->count < certain_count ? stack->count : certain_count;
    return certain_count < MOST_FRAMES;
}

void unwind(struct unwinder *unwinder, struct registers registers, struct call_stack *stack) {
    if (walk(unwinder, registers, stack, 0)) /* the wider search is slow, and seldom needed */
        walk(unwinder, registers, stack, 1);
}

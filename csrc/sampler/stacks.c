#include "stacks.h"
#include "../unwinder/frame_tables.h"

static int find_code(struct unwinder *unwinder, uint64_t address, uint64_t *frame_index) {
    struct process *process = ((struct stack_reader *)unwinder)->process;
    if (!mapping_of(&process->maps, address))
        read_maps(&process->maps, &process->storage, &process->identity.epoch, address);
    struct mapping *mapping = mapping_of(&process->maps, address);
    if (!mapping)
        return 0;
    if (!__atomic_load_n(&mapping->has_looked_for_index, __ATOMIC_ACQUIRE)) {
        mapping->frame_index = find_frame_index(&unwinder->code, mapping->elf_header);
        __atomic_store_n(&mapping->has_looked_for_index, 1, __ATOMIC_RELEASE);
    }
    *frame_index = mapping->frame_index;
    return 1;
}

static uint64_t key_of(const struct stack_reader *reader, uint64_t caller, uint64_t value) {
    uint64_t key = (caller + 2 * reader->unwinder.epoch + 2) * 0x9E3779B97F4A7C15 + value;
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9;
    key = (key ^ key >> 27) * 0x94D049BB133111EB;
    return (key ^ key >> 31) | 2; /* so that it is neither NO_FRAME nor BROKEN_OFF */
}

static uint64_t *slot_for(const struct stack_reader *reader, uint64_t key) {
    return reader->process->stored_keys + (key >> (64 - STORED_KEY_BITS));
}

/* `values` has the innermost first. Returns the key of that one. */
static uint64_t store_frames(struct stack_reader *reader, const uint64_t *values, int count,
                             int is_whole) {
    const uint64_t root = is_whole ? NO_FRAME : BROKEN_OFF;
    uint64_t innermost = root;
    for (int index = count; index--;)
        innermost = key_of(reader, innermost, values[index]);
    if (*slot_for(reader, innermost) == innermost)
        return innermost;
    struct frame frame = {.key = root};
    for (int index = count; index--;) {
        frame = (struct frame){key_of(reader, frame.key, values[index]), frame.key, values[index]};
        if (*slot_for(reader, frame.key) != frame.key)
            store(&reader->process->storage, &reader->frames, FRAME_CHUNK, &frame, sizeof frame);
        *slot_for(reader, frame.key) = frame.key;
    }
    return innermost;
}

struct position native_position(struct stack_reader *reader, struct process *process,
                                const struct registers *registers) {
    struct unwinder *unwinder = &reader->unwinder;
    struct call_stack *stack = &reader->native;
    reader->process = process;
    unwinder->cache = &process->rows;
    unwinder->epoch = process->identity.epoch;
    unwinder->find_code = find_code;
    start_reading(&unwinder->stack, process->storage.process);
    start_reading(&unwinder->code, process->storage.process);
    unwind(unwinder, *registers, stack);
    const uint64_t caller =
        store_frames(reader, stack->return_addresses, stack->count, stack->is_whole);
    return (struct position){registers->address, caller, .epoch = unwinder->epoch};
}

uint64_t store_python_stack(struct stack_reader *reader) {
    const struct python_stack *stack = &reader->python;
    return store_frames(reader, stack->lines, stack->count, stack->is_whole);
}

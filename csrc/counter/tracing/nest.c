#include "nest.h"

struct nest nest = {.time = 1, .window_start = 1};

static struct level *innermost(void) {
    return nest.levels + nest.depth - 1;
}

static void leave_loop(struct traced_loop *loops) {
    const struct level *level = innermost();
    struct traced_loop *loop = loops + level->loop;
    nest.depth--;
    nest.partial &= ~(1u << nest.depth);
    if (level->was_joined_late)
        return;
    if (!loop->whole_runs++ || level->iterations < loop->fewest_trips)
        loop->fewest_trips = level->iterations;
    if (level->iterations > loop->most_trips)
        loop->most_trips = level->iterations;
}

static void start_iteration(struct traced_loop *loops, struct level *level) {
    struct traced_loop *loop = loops + level->loop;
    level->previous_start = level->iteration_start;
    level->iteration_start = ++nest.time;
    level->is_iteration_over = 0;
    level->iterations++;
    loop->iterations++;
    if (level->iterations > loop->most_in_a_row)
        loop->most_in_a_row = level->iterations;
    nest.partial &= ~(1u << (level - nest.levels));
}

/* With those around it that are not entered yet. */
static int enter_loop(struct traced_loop *loops, uint32_t number, uint64_t stack, int is_late) {
    if (!number || (nest.depth && innermost()->loop == number))
        return 1;
    if (!enter_loop(loops, loops[number].parent, stack, is_late) || nest.depth == DEEPEST_NEST)
        return 0;
    const uint32_t now = ++nest.time;
    nest.levels[nest.depth++] = (struct level){number, now, now, now, 0, stack, is_late};
    loops[number].starts++;
    if (is_late)
        nest.partial |= 1u << (nest.depth - 1);
    else
        start_iteration(loops, innermost());
    return 1;
}

static int is_within(const struct traced_loop *loops, uint32_t number, uint32_t outer) {
    while (number && number != outer)
        number = loops[number].parent;
    return number != 0;
}

static int has_left(const struct traced_loop *loops, const struct traced_block *block,
                    uint64_t stack) {
    const uint32_t number = innermost()->loop;
    if (loops[number].function != block->function)
        return innermost()->stack < stack; /* its function has returned */
    return !is_within(loops, block->loop, number);
}

int enter_block(struct traced_loop *loops, const struct traced_block *block, uint64_t stack,
                int is_first) {
    while (nest.depth && has_left(loops, block, stack))
        leave_loop(loops);
    const int is_same_loop = nest.depth && innermost()->loop == block->loop;
    const int repeats = is_same_loop && block->flags & STARTS_ITERATION;
    if (repeats || (nest.depth && innermost()->is_iteration_over))
        start_iteration(loops, innermost());
    if (!is_same_loop && !enter_loop(loops, block->loop, stack, is_first))
        return 0;
    if (block->flags & ENDS_ITERATION)
        innermost()->is_iteration_over = 1;
    return 1;
}

void note_blind_spot(struct traced_loop *loops) {
    for (int level = 0; level < nest.depth; level++)
        loops[nest.levels[level].loop].blind_spots++;
}

int is_in_loop_of(const struct traced_loop *loops, uint32_t function) {
    for (int level = 0; level < nest.depth; level++)
        if (loops[nest.levels[level].loop].function == function)
            return 1;
    return 0;
}

void abandon_loops(void) {
    nest.depth = 0;
    nest.partial = 0;
    nest.window_start = ++nest.time;
}

/* The loops that the traced thread is in, across calls. Time passes as they start and repeat. */
#pragma once
#include "layout.h"

struct level {
    uint32_t loop;
    uint32_t start;
    uint32_t iteration_start;
    uint32_t previous_start; /* of the iteration before */
    uint64_t iterations;
    uint64_t stack;
    uint8_t was_joined_late; /* after its start */
    uint8_t is_iteration_over;
};

struct nest {
    uint32_t time;
    uint32_t window_start;
    int depth;
    unsigned partial; /* a bit for each level whose iteration began before it was joined */
    struct level levels[DEEPEST_NEST];
};

extern struct nest nest;

/* The innermost level that had started by then, or -1. */
static inline int level_at(uint32_t time) {
    int level = nest.depth - 1;
    while (level >= 0 && nest.levels[level].start > time)
        level--;
    return level;
}

/* Whether that level has begun another iteration since then. */
static inline int has_repeated(int level, uint32_t time) {
    return level >= 0 && time < nest.levels[level].iteration_start;
}

/* Returns 0 if the loops nest too deeply. `is_first` says that no block of this call was seen. */
int enter_block(struct traced_loop *loops, const struct traced_block *block, uint64_t stack,
                int is_first);

void note_blind_spot(struct traced_loop *loops);

int is_in_loop_of(const struct traced_loop *loops, uint32_t function);

/* At a window's end. */
void abandon_loops(void);

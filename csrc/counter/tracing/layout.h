/* The file through which the planner describes the traced code, and gets back what was seen of it.
   It has the header, and then an array of each other structure, in this order. In each structure,
   the planner fills the fields before the blank line. Loops are numbered from 1; 0 is none. */
#pragma once
#include <stdint.h>

enum { DEEPEST_NEST = 8, STEP_LEVELS = 4, DEPENDENCE_SLOTS = 1 << 13 };

struct trace_header {
    uint64_t targets;
    uint64_t loops;
    uint64_t blocks;
    uint64_t accesses;
    uint64_t later_nanoseconds; /* from a target's first window to its second */

    uint64_t is_taken; /* one thread of one process traces at a time */
};

/* A hot loop, or a hot function with none. A window opens just before it runs. */
struct target {
    uint64_t first_events; /* that its first window may have, and its second */
    uint64_t later_events;
    uint64_t countdown_index; /* of the tally that says how often to pass before asking again */
    uint64_t callers;         /* through how many returns a window goes on */

    uint64_t first_nanoseconds;
    uint64_t pause; /* the last countdown */
};

struct traced_loop {
    uint32_t parent;
    uint32_t function;

    uint64_t starts;
    uint64_t iterations;
    uint64_t most_in_a_row; /* iterations of one start */
    uint64_t whole_runs;    /* starts that were seen from beginning to end */
    uint64_t fewest_trips;  /* of those, as is the next */
    uint64_t most_trips;
    uint64_t blind_spots; /* times that it ran code whose accesses were not seen */
};

enum block_flag {
    STARTS_ITERATION = 1,
    ENDS_ITERATION = 2,
    STARTS_FUNCTION = 4,
    FOLLOWS_CALL = 8,
    ENDS_IN_CALL = 16,
    ENDS_IN_RETURN = 32,
    ENDS_IN_CHOICE = 64, /* a branch, or an indirect call or jump */
    CALLS_PURE_FUNCTION = 128,
    HAS_HIDDEN_ACCESSES = 256, /* of a gather or a string move */
};

struct traced_block {
    uint32_t loop;
    uint32_t function;
    uint32_t flags;
    uint32_t end_in_page; /* the low bits of its end, to which its call returns */

    uint64_t runs;
    uint64_t predicted;
    uint64_t mispredicted;
};

/* How an access's address moves from one iteration of a loop to the next. */
struct steps {
    uint64_t loop;
    uint64_t count;
    uint64_t repeats; /* of the step before */
    uint64_t usual; /* the step that a majority vote leaves, from each iteration's first address */
    uint64_t votes;
    uint64_t previous;
    uint64_t first_address;
    uint64_t last_address; /* of the iteration before */
    uint64_t last_step;    /* between those */
};

struct traced_access {
    uint32_t size;
    uint16_t reads;
    uint16_t writes;

    uint64_t count;
    uint64_t straddles; /* of two cache lines */
    uint64_t jumps;     /* to another line than a neighbour, by another step than the last */
    uint64_t rises;     /* to a higher address */
    uint64_t tlb_misses;
    uint64_t fresh_lines; /* that no access has used lately */
    uint64_t lone_lines;  /* of those, with no neighbour that one has */
    uint64_t first_address;
    uint64_t address; /* the rest are as of its last time */
    uint64_t step;
    uint64_t time;
    struct steps steps[STEP_LEVELS]; /* from the innermost loop */
};

enum dependence_kind { READ_AFTER_WRITE = 1, WRITE_AFTER_READ, WRITE_AFTER_WRITE };

/* Two accesses met at one address, in different iterations of the loop. */
struct dependence {
    uint16_t kind;
    uint16_t loop;
    uint16_t earlier;
    uint16_t later;
    uint64_t count;
    uint64_t adjacent;  /* in successive iterations */
    uint64_t misplaced; /* in different iterations of the innermost loop too */
};

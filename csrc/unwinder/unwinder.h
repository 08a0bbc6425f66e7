/* Finds the calls that led to where a thread is. It takes no lock, allocates nothing and cannot
   fault, so it is safe in a signal handler. The thread may be another process's. */
#pragma once
#include "../common/memory.h"
#include "rules.h"

enum { MOST_FRAMES = 512, CACHED_ROW_BITS = 12 };

/* Rows that were found before. All the threads of a process share one. */
struct row_cache {
    struct cached_row {
        uint32_t version; /* odd while it is written */
        uint32_t epoch;
        uint64_t key;
        struct row row;
    } entries[1 << CACHED_ROW_BITS];
};

struct unwinder {
    struct row_cache *cache;
    uint32_t epoch; /* rows of other epochs are stale */
    /* Returns whether the address is in code, and gives its file's .eh_frame_hdr or 0. */
    int (*find_code)(struct unwinder *unwinder, uint64_t address, uint64_t *frame_index);
    struct reader stack;
    struct reader code;
};

/* A function that calls itself directly has only its innermost frame here. */
struct call_stack {
    int count;
    int is_whole;                           /* it reaches the thread's first frame */
    uint64_t top;                           /* the stack pointer of the outermost */
    uint64_t return_addresses[MOST_FRAMES]; /* the innermost first */
};

void unwind(struct unwinder *unwinder, struct registers registers, struct call_stack *stack);

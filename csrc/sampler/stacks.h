/* Notes where a thread is, with its native and its Python frames. All is safe in a signal handler.
 */
#pragma once
#include "../common/python_frames.h"
#include "../unwinder/unwinder.h"
#include "maps.h"

enum { STORED_KEY_BITS = 15 };

/* What objblas reads of a process from outside. */
struct identity {
    uint32_t image;
    uint32_t epoch; /* rises at each dlclose, after which an address may mean other code */
    uint32_t parent;
    uint64_t interpreter; /* the address of its struct interpreter */
};

/* All that is known of one process: the sampler's own, or one that is watched from outside. */
struct process {
    struct identity identity;
    struct storage storage;
    struct maps maps;
    struct row_cache rows;
    uint64_t stored_keys[1 << STORED_KEY_BITS]; /* of recent frames, which need no second entry */
};

/* The memory that one thread needs to read a stack. */
struct stack_reader {
    struct unwinder unwinder;
    struct process *process;
    struct chunk_header *frames;
    struct call_stack native;
    struct python_stack python;
};

/* It lacks its state and its Python frame. */
struct position native_position(struct stack_reader *reader, struct process *process,
                                const struct registers *registers);

/* Stores `reader->python`, and returns the key of its innermost frame. */
uint64_t store_python_stack(struct stack_reader *reader);

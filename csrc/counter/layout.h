/* What the runtime, the instrumented code and the planner agree on. layouts.c exports it. */
#pragma once
#include <stdint.h>

enum {
    LINE_BITS = 6,
    CLASSES = 64,       /* a line's class is its position in a 4 KiB page, and picks its sets */
    SAMPLED_CLASS = 37, /* far from a page's start, where hot lines gather */
    FILTER_LINES = 1 << 14,
    TALLY_BITS = 22, /* of an index into a thread's tallies */
    CONTEXT_BITS = 10,
    PHASE_LINE_BIT = 16, /* is set in the lines of a Python function that is the phase */
    MOST_CPUS = 4096,
    MOST_L3_CACHES = 256,
};

/* What the filter says of a line. Instrumented code calls the simulator only where it is not 0. */
enum { SIMULATED = 1, SENTINEL = 2, BEFORE_SIMULATED = 4, ADOPTED = 8 };

/* An access is one word: the index of its stream's tallies, its kind, and its bytes. */
enum { READ, WRITE, NON_TEMPORAL, WHOLE_LINES };
enum { KIND_SHIFT = 7, STREAM_SHIFT = 9 };

/* The addresses of these routines stand at the start of each object's instrumented code. */
struct routines {
    void *access;
    void *gather;
    void *string;
    void *tile;
    void *jump;
    void *context;
    void *enter_phase;
    void *leave_phase;
    void *count_call;
    void *consider_window;
    void *trace_block;
    void *trace_access;
};

/* The tallies of one block's accesses through the same registers. Traffic is in sampled lines. */
struct stream {
    uint64_t sampled;
    uint64_t l2;
    uint64_t llc;
    uint64_t dram_read;
    uint64_t dram_written;
    uint64_t accesses; /* this and the next are of instructions whose code does not show a size */
    uint64_t bytes;
    uint64_t first_line;
    uint64_t varying_bits;
    uint64_t last_sentinel;
    uint64_t sentinels;
    uint64_t adopted;
    uint64_t last_streamed;
    uint64_t classes_met; /* a bit for each, since it adopted one */
    uint64_t kept_class;  /* as a bit. 0 until it has settled on one */
};

/* A thread's tallies in one context, reached through %gs. Those of all its contexts lie one after
   another in a file, so that they outlive a crash or an exec. */
struct thread {
    struct thread *self;
    const volatile uint64_t *announcement;
    uint64_t seen;        /* the announcement that it last followed */
    uint64_t phase_limit; /* a stack pointer from here up has left the phase */
    uint64_t is_tracing;
    uint64_t is_used;
    uint64_t executions;
    uint64_t fresh_blocks;
    uint64_t fresh_bytes;
    uint64_t *l1;
    uint64_t *l2;
    uint64_t *l3;
    uint64_t l3_uses;
    uint64_t wasted_calls; /* for an adopted class, since the stream that adopted it last met it */
    uint64_t kept_classes; /* a bit for each that a stream has settled on */
    uint64_t writer_base;  /* its context, as a cache entry holds that */
    struct thread *first;  /* the same thread's tallies in context 0, which alone have the rest */
    struct thread *next_idle;
    struct thread *next;
    uint64_t own_context; /* 0 in a thread that only follows others */
    uint64_t line_context;
    uint64_t phase_stack;  /* where the outermost call of the phase returns from; 0 outside it */
    uint64_t python_depth; /* of calls of the phase, if that is a Python function */
    uint64_t has_entered_phase;
    _Alignas(64) uint8_t filter[FILTER_LINES];
    uint64_t tallies[];
};

/* The instrumented code of one executable or library. Four arrays of pairs follow it in the file,
   in this order, and then three of bytes. */
struct object_plan {
    uint64_t size; /* with all that follows */
    uint64_t device;
    uint64_t inode;
    uint64_t file_bytes; /* this and the next identify the file on another host */
    uint64_t modified;   /* seconds */
    uint64_t lowest;     /* this and the next bound the addresses that the code refers to */
    uint64_t highest;
    uint64_t relocations; /* a 32-bit field in the code, and its value if that lay at address 0 */
    uint64_t bodies;      /* an original function's address, and its size */
    uint64_t jumps; /* where an original gets a jump, and the offset in the code it leads to */
    uint64_t instructions; /* each original's address, in order; and its tally, above its offset */
    uint64_t code_bytes;
    uint64_t body_bytes; /* of the bodies as they are, and again as they become */
};

/* The start of the plan's file. The objects follow. */
struct plan {
    uint64_t objects;
    uint64_t tallies; /* in each context */
    uint64_t contexts;
    uint64_t
        phase_context; /* for work within the phase, under no line of Python. 0 if there is none */
    uint64_t phase_calls; /* after which nothing is counted. 0 for all */
    uint64_t has_workers; /* which follow the thread that gives them work */
    uint64_t follows_generated_code;
    uint64_t sets[3]; /* of each level, for one class of lines */
    uint64_t ways[3];
    uint8_t l3_of_cpu[MOST_CPUS];
};

/* Asks for a plan of code that was made at run time. The code follows. */
struct code_request {
    uint64_t entry;
    uint64_t start;
};

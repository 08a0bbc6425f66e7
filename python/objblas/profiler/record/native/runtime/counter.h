/* What the counter's files share. layout.py has the same figures, and a test holds them equal. */
#pragma once
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <stdint.h>
#include <sys/syscall.h>

#define HIDDEN __attribute__((visibility("hidden")))
/* Looked up on first use, which comes before any handler of ours can run. */
#define NEXT(name) ({ static __typeof__(name) *next; next ? next : (next = dlsym(RTLD_NEXT, #name)); })

enum {
    LINE_BITS = 6,
    CLASSES = 64,          /* a line's class is its place in a 4 KiB page, and picks its cache sets */
    SAMPLED_CLASS = 37,    /* far from a page's start, where hot lines gather */
    FILTER_LINES = 1 << 14,
    FILTER_OFFSET = 128,
    TALLIES_OFFSET = FILTER_OFFSET + FILTER_LINES,
    PLACE_BITS = 22,       /* of a place among the tallies */
    CONTEXT_BITS = 10,
};

/* What the filter says of a line. The copies call the simulator only where it is not zero. */
enum { SIMULATED = 1, SCOUT = 2, BEFORE_SIMULATED = 4, ADOPTED = 8 };

/* An access, as the copies describe it: its stream's place among the tallies, its kind, its bytes. */
enum { READ, WRITE, NON_TEMPORAL, WHOLE_LINES };
enum { KIND_SHIFT = 7, STREAM_SHIFT = 9 };

/* The tallies of one block's accesses through the same registers. Traffic is in sampled lines. */
struct stream {
    uint64_t sampled, l2, llc, dram_read, dram_written;
    uint64_t accesses, bytes; /* of gathers and string moves, whose sizes the code does not show */
    uint64_t first_line, varying_bits, last_scout, scouts, adopted, last_streamed;
};

/* A thread's tallies in one context, reached through %gs. Those of all its contexts lie one after
   another in a file, so that they outlive a crash or an exec. layout.py names the first words. */
struct thread {
    struct thread *self;
    const volatile uint64_t *announcement;
    uint64_t seen; /* the announcement that it last followed */
    uint64_t is_used, executions, fresh_blocks, fresh_bytes;
    uint64_t *l1, *l2, strangers; /* strangers met an adopted class since its own stream did */
    uint64_t writer_base;         /* its context, where a cache entry holds that */
    struct thread *first;         /* the same thread's tallies in context 0, which alone have the rest */
    struct thread *next_idle, *next;
    uint64_t own_context, unused; /* 0 in a thread that only follows others */
    uint8_t filter[FILTER_LINES];
    uint64_t tallies[];
};

static inline struct thread *this_thread(void) {
    struct thread *own;
    __asm__ volatile("mov %%gs:0, %0" : "=r"(own));
    return own;
}

static inline void set_gs(const struct thread *tallies) {
    long call = SYS_arch_prctl;
    __asm__ volatile("syscall" : "+a"(call) : "D"(ARCH_SET_GS), "S"(tallies) : "rcx", "r11", "memory");
}

struct pair { int64_t first, second; };

/* The copies of one executable or library. Its arrays follow it in the file, in this order. */
struct object_plan {
    uint64_t size, device, inode, lowest, highest;
    uint64_t relocations;  /* a 32-bit field in the copies, and its value if they lay at address 0 */
    uint64_t bodies;       /* an original function's address, and its size */
    uint64_t jumps;        /* where an original gets a jump, and the place in the copies it leads to */
    uint64_t instructions; /* each original's address, in order; and its copy's place, under its tally */
    uint64_t code_bytes, body_bytes; /* the copies; then the bodies as they are, and as they become */
};

struct plan {
    uint64_t objects, tallies, contexts, follows_generated_code;
    struct { uint64_t sets, ways; } caches[3];
};

HIDDEN extern const struct plan *plan;
HIDDEN extern char folder[4096];
HIDDEN extern int is_counting;
HIDDEN extern volatile uint64_t announcement;

static inline struct thread *tallies_in(const struct thread *own, uint64_t context) {
    struct thread *found = (struct thread *)((char *)own->first + context * (sizeof *own + 8 * plan->tallies));
    found->is_used = 1;
    return found;
}

HIDDEN void start_counting(void);
HIDDEN void enter_thread(void);
HIDDEN void prepare_threads(void);
HIDDEN void prepare_shared_cache(void);
HIDDEN int prepare_private_caches(struct thread *);
HIDDEN void prepare_filter(struct thread *);
HIDDEN void enter_context(uint64_t context);
HIDDEN void take_over_traps(void);
HIDDEN void take_over_faults(void);
HIDDEN void unblock_traps(void);
HIDDEN void report_failure(const char *what, long object);
HIDDEN int handle_trap(uint64_t *instruction_pointer, uint64_t *stack_pointer);
HIDDEN __attribute__((weak)) int handle_fault(uint64_t *instruction_pointer, uint64_t faulted); /* only for Python */
HIDDEN int add_generated_copy(const struct object_plan *);
HIDDEN void drop_generated_copies(uint64_t low, uint64_t high);
HIDDEN uint64_t uncached_copy_of(uint64_t address);

/* entries.S calls these. The first is the hot one, and saves only the registers that it uses. */
#define SAVES_REGISTERS __attribute__((no_caller_saved_registers))
HIDDEN SAVES_REGISTERS void simulate_access(uint64_t address, uint64_t access);
HIDDEN void simulate_gather(uint64_t base, uint64_t access, uint64_t form, uint64_t mask, const void *indices);
HIDDEN void simulate_string(uint64_t address, uint64_t access, uint64_t elements);
HIDDEN uint64_t copy_of(uint64_t address);
HIDDEN void follow_announcement(void);

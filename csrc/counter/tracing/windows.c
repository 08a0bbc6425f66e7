/* Opens and closes the windows in which a thread runs the traced version of its code, and passes on
   what that reports. entries.S calls these. */
#include "windows.h"
#include "../../common/text.h"
#include "../thread.h"
#include "nest.h"
#include "predictor.h"
#include "shadow.h"
#include "strides.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <time.h>

enum { LONGEST_PAUSE = 1 << 12, PREDICTED_IN_A_WINDOW = 400000, WARMING_RUNS = 256 };
enum { EVENTS_FOR_OPENING = 200 }; /* about what it costs */

static struct trace_header *header;
static struct target *targets;
static struct traced_loop *loops;
static struct traced_block *blocks;
static struct traced_access *accesses;
static struct dependence *dependences;

static struct {
    uint64_t *events_left;
    int64_t returns_left; /* before it ends; a call adds one */
    int64_t fewest_returns_left;
    uint64_t predictions_left;
    struct traced_block *previous;
    int is_full;
    volatile int is_busy; /* a signal's handler may be traced code too */
} window;

void prepare_tracing(void) {
    char path[PATH_MAX];
    JOIN(path, folder, "/trace");
    const int file = KERNEL(openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
    const long size = KERNEL(lseek, file, 0, SEEK_END);
    const long address = KERNEL(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    KERNEL(close, file);
    if (address < 0)
        return;
    header = (struct trace_header *)address;
    targets = (struct target *)(header + 1);
    loops = (struct traced_loop *)(targets + header->targets);
    blocks = (struct traced_block *)(loops + header->loops);
    accesses = (struct traced_access *)(blocks + header->blocks);
    dependences = (struct dependence *)(accesses + header->accesses);
}

static uint64_t now(void) {
    struct timespec time;
    KERNEL(clock_gettime, CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

/* A loop's first runs may be unlike the rest, so part of its events are kept for later. */
static uint64_t *events_now(struct target *target) {
    if (target->first_events) {
        target->first_nanoseconds = target->first_nanoseconds ? target->first_nanoseconds : now();
        return &target->first_events;
    }
    const int is_time = now() - target->first_nanoseconds >= header->later_nanoseconds;
    return is_time ? &target->later_events : 0;
}

static void spend(uint64_t events) {
    *window.events_left -= events < *window.events_left ? events : *window.events_left;
}

void consider_window(uint64_t number) {
    struct thread *own = this_thread();
    if (!header)
        return;
    struct target *target = targets + number;
    const int is_outside_phase = plan->phase_context && own == own->first;
    if (!may_trace || (!target->first_events && !target->later_events)) {
        own->tallies[target->countdown_index] = UINT32_MAX;
        return;
    }
    if (own->is_tracing || is_outside_phase)
        return;
    uint64_t *events = events_now(target);
    if (!events || __atomic_exchange_n(&header->is_taken, 1, __ATOMIC_ACQUIRE)) {
        target->pause = target->pause < LONGEST_PAUSE ? 2 * target->pause + 1 : LONGEST_PAUSE;
        own->tallies[target->countdown_index] = target->pause;
        return;
    }
    if (!prepare_shadow())
        return; /* and so no other window opens */
    clear_shadow();
    window.events_left = events;
    window.returns_left = target->callers;
    window.fewest_returns_left = window.returns_left + 1;
    window.predictions_left = PREDICTED_IN_A_WINDOW;
    window.previous = 0;
    window.is_full = 0;
    spend(EVENTS_FOR_OPENING);
    own->is_tracing = 1;
}

static void close_window(void) {
    if (window.is_full)
        *window.events_left = 0;
    abandon_loops();
    this_thread()->is_tracing = 0;
    __atomic_store_n(&header->is_taken, 0, __ATOMIC_RELEASE);
}

static void note_outcome(struct traced_block *previous, uint16_t number) {
    if (!(previous->flags & ENDS_IN_CHOICE) || !window.predictions_left)
        return;
    window.predictions_left--;
    const int is_right = predict(previous - blocks, number);
    if (previous->runs > WARMING_RUNS) {
        previous->predicted++;
        previous->mispredicted += !is_right;
    }
}

/* Whether code that is not traced ran between the two blocks. */
static int has_gap(const struct traced_block *previous, const struct traced_block *block,
                   uint64_t stack) {
    if (block->flags & FOLLOWS_CALL && previous->function != block->function)
        return !(previous->flags & (ENDS_IN_RETURN | CALLS_PURE_FUNCTION));
    if (!(previous->flags & ENDS_IN_CALL))
        return block->flags & STARTS_FUNCTION && previous->flags & ENDS_IN_RETURN;
    if (block->flags & STARTS_FUNCTION)
        return *(const uint64_t *)stack % 4096 != previous->end_in_page;
    return !(previous->flags & CALLS_PURE_FUNCTION);
}

/* Returns 0 if the window ends here. */
static int follow_block(struct traced_block *block, uint64_t stack) {
    struct traced_block *previous = window.previous;
    if (previous) {
        note_outcome(previous, block - blocks);
        if (has_gap(previous, block, stack))
            note_blind_spot(loops);
    }
    if (previous && previous->flags & ENDS_IN_CALL && block->flags & STARTS_FUNCTION) {
        if (is_in_loop_of(loops, block->function)) { /* recursion is not followed */
            note_blind_spot(loops);
            return 0;
        }
        window.returns_left++;
    }
    const int is_first = window.returns_left < window.fewest_returns_left;
    if (is_first)
        window.fewest_returns_left = window.returns_left;
    if (!enter_block(loops, block, stack, is_first))
        return 0;
    if (block->flags & HAS_HIDDEN_ACCESSES)
        note_blind_spot(loops);
    block->runs++;
    window.previous = block;
    return !(block->flags & ENDS_IN_RETURN) || window.returns_left--;
}

void trace_block(uint64_t number, uint64_t stack) {
    if (window.is_busy || !this_thread()->is_tracing)
        return;
    window.is_busy = 1;
    spend(1);
    const int goes_on =
        *window.events_left && !window.is_full && follow_block(blocks + number, stack);
    window.is_busy = 0;
    if (!goes_on)
        close_window();
}

void trace_access(uint64_t number, uint64_t address) {
    if (window.is_busy || window.is_full || !this_thread()->is_tracing)
        return;
    window.is_busy = 1;
    struct traced_access *access = accesses + number;
    spend(1 + access->size / 16);
    note_address(access, address);
    if (nest.depth)
        window.is_full = !note_use(dependences, access, number, address);
    window.is_busy = 0;
}

/* Counts how often a program's main thread reads the clock. A program that runs for a set time
   reads it less often in the slower, counted run, and so shows that it did less work. The gaps
   between the reads tell how much work that can be. */
#include "clock_reads.h"
#include "chunks.h"
#include "interposing.h"
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static struct clock_reads *reads;
static uint64_t last_read;
/* Where the last read was counted, and when the one before it came. */
static uint64_t *last_count, earlier_read;
static THREAD_LOCAL int is_main_thread;

static uint64_t nanoseconds(void) {
    struct timespec now;
    NEXT(clock_gettime)(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

__attribute__((constructor)) static void start_counting_reads(void) {
    const char *path = getenv("OBJBLAS_CLOCK_READS");
    reads = path ? map_chunk(path, 0, sizeof *reads, NULL) : NULL;
    last_read = nanoseconds();
    is_main_thread = reads != NULL;
}

static int is_polling_library(const char *path) {
    static const char *const names[] = {"libopen-pal", "libevent", "libpmix", "libuc",  "libfabric",
                                        "libpsm",      "mca_",     "libomp",  "libiomp"};
    for (size_t index = 0; index < sizeof names / sizeof *names; index++)
        if (strstr(path, names[index]))
            return 1;
    return 0;
}

/* Libraries that poll read the clock for as long as they wait, which says nothing of the work. */
static int polls(void *caller) {
    static struct {
        void *caller;
        int polls;
    } known[251];
    const size_t slot = (uintptr_t)caller % 251;
    if (known[slot].caller != caller) {
        Dl_info found;
        known[slot].caller = caller;
        known[slot].polls = dladdr(caller, &found) && is_polling_library(found.dli_fname);
    }
    return known[slot].polls;
}

static void count_read(void *caller) {
    if (!is_main_thread || polls(caller))
        return;
    const uint64_t now = nanoseconds();
    const unsigned magnitude = 63 - __builtin_clzll((now - last_read) | 1);
    earlier_read = last_read;
    last_read = now;
    if (magnitude >= sizeof reads->by_gap / sizeof *reads->by_gap)
        return;
    last_count = reads->by_gap + magnitude;
    __atomic_add_fetch(last_count, 1, __ATOMIC_RELAXED);
}

/* Python 3.11 works out a deadline for every lock that it takes. Its imports take thousands, and
   those reads would hide the program's own. */
static void forget_deadline(void) {
    enum { AT_ONCE_NANOSECONDS = 500000 }; /* a sample may come between the two */
    if (!is_main_thread || !last_count)
        return;
    if (nanoseconds() - last_read < AT_ONCE_NANOSECONDS) {
        __atomic_sub_fetch(last_count, 1, __ATOMIC_RELAXED);
        last_read = earlier_read;
    }
    last_count = NULL;
}

EXPORT int sem_trywait(sem_t *lock) {
    forget_deadline();
    return NEXT(sem_trywait)(lock);
}

EXPORT int sem_wait(sem_t *lock) {
    forget_deadline();
    return NEXT(sem_wait)(lock);
}

/* Each takes at most two arguments, and returns one word, so one form serves for all. */
#define COUNTED(name)                                                                              \
    EXPORT long counted_##name(long, long) __asm__(#name);                                         \
    long counted_##name(long first, long second) {                                                 \
        static long (*next)(long, long);                                                           \
        if (!next)                                                                                 \
            next = dlsym(RTLD_NEXT, #name);                                                        \
        count_read(__builtin_return_address(0));                                                   \
        return next(first, second);                                                                \
    }

COUNTED(clock_gettime)
COUNTED(gettimeofday)
COUNTED(time)
COUNTED(clock)
COUNTED(timespec_get)

/* Counts how often a program's main thread reads the clock. A program that runs for a set time
   reads it less often in the slower, counted run, and so shows that it did less work. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static uint64_t *reads;
static _Thread_local __attribute__((tls_model("initial-exec"))) int is_main_thread;

__attribute__((constructor)) static void start_counting_reads(void) {
    const int saved = errno;
    const char *path = getenv("OBJBLAS_CLOCK_READS");
    const int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file >= 0) {
        reads = mmap(NULL, sizeof *reads, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        is_main_thread = reads != MAP_FAILED;
        close(file);
    }
    errno = saved;
}

/* Libraries that poll read the clock for as long as they wait, which says nothing of the work. */
static int polls(void *caller) {
    static const char *const names[] = {"libopen-pal", "libevent", "libpmix", "libuc", "libfabric", "libpsm", "mca_", "libomp", "libiomp"};
    static struct { void *caller; int polls; } known[256];
    const size_t slot = (uintptr_t)caller % 251;
    if (known[slot].caller != caller) {
        Dl_info found = {0};
        known[slot].caller = caller, known[slot].polls = 0;
        dladdr(caller, &found);
        for (size_t index = 0; found.dli_fname && index < sizeof names / sizeof *names; index++)
            known[slot].polls |= strstr(found.dli_fname, names[index]) != NULL;
    }
    return known[slot].polls;
}

/* Each takes at most two arguments, and returns one word, so one form serves for all. */
#define COUNTED(name) \
    long counted_##name(long, long) __asm__(#name); \
    long counted_##name(long first, long second) { \
        static long (*next)(long, long); \
        if (!next) next = dlsym(RTLD_NEXT, #name); \
        if (is_main_thread && !polls(__builtin_return_address(0))) __atomic_add_fetch(reads, 1, __ATOMIC_RELAXED); \
        return next(first, second); \
    }

COUNTED(clock_gettime)
COUNTED(gettimeofday)
COUNTED(time)
COUNTED(clock)
COUNTED(timespec_get)

/* Preloaded into a program: counts its instructions, and simulates its caches. */
#include "../common/interposing.h"
#include "../common/signals.h"
#include "../common/threads.h"
#include "instrumented.h"
#include "plan.h"
#include "tallies.h"
#include "tracing/windows.h"
#include <pthread.h>
#include <sys/mman.h>

static void start_counting(void) {
    const int saved = errno;
    read_plan();
    if (plan)
        start_tallies();
    if (is_counting) {
        reserve_signal(SIGTRAP, on_trap, SA_NODEFER);
        prepare_tracing();
        start_instrumenting();
    }
    errno = saved;
}

__attribute__((constructor)) void start_library(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_counting);
}

/* The simulated caches would count against the limit on locked memory. No time is taken here, so
   nothing is lost by not locking. */
EXPORT int mlockall(int flags) {
    return 0;
}

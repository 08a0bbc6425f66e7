#include "tallies.h"
#include "../common/chunks.h"
#include "../common/interposing.h"
#include "../common/signals.h"
#include "../common/text.h"
#include "../common/threads.h"
#include "caches.h"
#include "contexts.h"
#include "phases.h"
#include "thread.h"
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <time.h>

enum { PAGE = 4096 };
enum { MOST_RESERVED = 1 << 24 }; /* bytes. A larger file is nearly all holes */

int is_counting;

static pthread_key_t ending_key;
static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static struct thread *idle; /* those of threads that have ended, which new ones go on with */
static struct thread *all;

static struct thread *map_with_holes(const char *path, size_t size) {
    const int file = KERNEL(openat, AT_FDCWD, path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    long address = is_allowed_size(size) ? KERNEL(ftruncate, file, size) : -EFBIG;
    if (!address)
        address = KERNEL(mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    KERNEL(close, file);
    if (address < 0)
        return NULL;
    KERNEL(madvise, address, size, MADV_RANDOM);
    return (struct thread *)address;
}

static struct thread *new_tallies(void) {
    struct timespec now;
    KERNEL(clock_gettime, CLOCK_MONOTONIC, &now);
    char path[PATH_MAX];
    JOIN(path, folder, "/tallies-", decimal(KERNEL(gettid, 0)).digits, "-",
         decimal(now.tv_sec * 1000000000ull + now.tv_nsec).digits);
    const size_t size = plan->contexts * context_bytes();
    struct thread *own =
        size <= MOST_RESERVED ? map_chunk(path, 0, size, NULL) : map_with_holes(path, size);
    if (!own || !prepare_private_caches(own))
        return NULL;
    own->self = own;
    own->first = own;
    own->announcement = &announcement;
    own->is_used = 1;
    own->next = __atomic_exchange_n(&all, own, __ATOMIC_RELAXED);
    return own;
}

static struct thread *take_idle(void) {
    pthread_mutex_lock(&idle_lock);
    struct thread *own = idle;
    if (own) {
        idle = own->next_idle;
        own->own_context = 0;
        own->line_context = 0;
        own->phase_stack = 0;
        own->python_depth = 0;
        own->has_entered_phase = 0;
        own->seen = 0;
        own->l3_uses = 0; /* so that it looks at once which L3 the new thread is on */
    }
    pthread_mutex_unlock(&idle_lock);
    return own;
}

/* A thread that gets none goes on with those that it inherited, and may then lose some counts. */
static int give_tallies(void) {
    struct thread *own = take_idle();
    own = own ? own : new_tallies();
    if (!own || set_gs(own)) {
        report_failure("thread", 0);
        return 0;
    }
    pthread_setspecific(ending_key, own);
    return 1;
}

void enter_thread(void) {
    if (!is_counting)
        return;
    give_tallies();
    unblock_reserved_signals();
}

/* Such a thread has inherited no tallies, and libc's functions need some at once. */
void enter_running_thread(void) {
    set_gs(all);
    enter_thread();
}

static void leave_thread(void *own) {
    pthread_mutex_lock(&idle_lock);
    ((struct thread *)own)->next_idle = idle;
    idle = own;
    pthread_mutex_unlock(&idle_lock);
}

/* The mappings that a child inherits are still its parent's files. */
static void enter_child(void) {
    const struct thread *parent = this_thread()->first;
    const uint64_t line_context = parent->line_context;
    const uint64_t phase_stack = parent->phase_stack;
    const uint64_t python_depth = parent->python_depth;
    idle = NULL;
    all = NULL;
    pthread_mutex_init(&idle_lock, NULL);
    enter_thread();
    this_thread()->first->phase_stack = phase_stack;
    this_thread()->first->python_depth = python_depth;
    enter_line(line_context);
}

void start_tallies(void) {
    pthread_key_create(&ending_key, leave_thread);
    is_counting = give_tallies();
    if (is_counting)
        pthread_atfork(NULL, NULL, enter_child);
}

static void clear_words(uint64_t start, uint64_t end) {
    for (; start < end; start += 8)
        *(volatile uint64_t *)start = 0;
}

static void clear_context(struct thread *own) {
    own->executions = 0;
    own->fresh_blocks = 0;
    own->fresh_bytes = 0;
    const uint64_t start = (uint64_t)own->tallies;
    const uint64_t end = start + 8 * plan->tallies;
    const uint64_t low = (start + PAGE - 1) / PAGE * PAGE;
    const uint64_t high = end / PAGE * PAGE;
    /* Most of the file is a hole, and punching it again is far quicker than reading it. */
    const int is_punched = low < high && !KERNEL(madvise, low, high - low, MADV_REMOVE);
    clear_words(start, is_punched ? low : end);
    clear_words(is_punched ? high : end, end);
}

/* After a call that only warms the simulated caches. The other threads are idle. */
EXPORT void objblas_forget_tallies(void) {
    for (struct thread *first = all; first; first = first->next) {
        for (uint64_t context = 0; context < plan->contexts; context++) {
            struct thread *own = (struct thread *)((char *)first + context * context_bytes());
            if (own->is_used)
                clear_context(own);
        }
    }
}

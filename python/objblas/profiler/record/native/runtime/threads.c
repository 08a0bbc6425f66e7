/* Gives each thread its own tallies and private caches, and points its %gs at them. */
#include "counter.h"
#include <asm/prctl.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <threads.h>
#include <unistd.h>

enum { PAGE = 4096 };

static pthread_key_t ending;
static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static struct thread *idle; /* those of threads that have ended, which new ones go on with */

static struct thread *all;

static struct thread *new_tallies(void) {
    char path[sizeof folder + 32];
    const size_t size = plan->contexts * (sizeof(struct thread) + 8 * plan->tallies);
    snprintf(path, sizeof path, "%s/tallies-XXXXXX", folder);
    const int file = mkstemp(path);
    if (file < 0) return NULL;
    struct thread *own = ftruncate(file, size) ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (own == MAP_FAILED) return NULL;
    madvise(own, size, MADV_RANDOM);
    if (!prepare_private_caches(own)) return NULL;
    own->announcement = &announcement, own->is_used = 1;
    own->next = __atomic_exchange_n(&all, own, __ATOMIC_RELAXED);
    return own->self = own->first = own;
}

/* A thread that gets none goes on with those that it inherited, and may then lose some counts. */
void enter_thread(void) {
    if (!plan) return;
    const int saved = errno;
    pthread_mutex_lock(&idle_lock);
    struct thread *own = idle;
    if (own) idle = own->next_idle, own->own_context = own->seen = 0;
    pthread_mutex_unlock(&idle_lock);
    if ((own || (own = new_tallies())) && !syscall(SYS_arch_prctl, ARCH_SET_GS, own))
        pthread_setspecific(ending, own);
    else
        report_failure("thread", 0);
    unblock_traps();
    errno = saved;
}

/* For late_loading.c. Such a thread has inherited no tallies, and libc's functions need some at once. */
HIDDEN void enter_running_thread(void) {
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
    const uint64_t context = is_counting ? this_thread()->first->own_context : 0;
    idle = all = NULL;
    pthread_mutex_init(&idle_lock, NULL);
    enter_thread();
    if (context) enter_context(context);
}

/* After a call that only warms the simulated caches. The other threads are idle. */
void objblas_forget_tallies(void) {
    for (struct thread *first = all; first; first = first->next)
        for (uint64_t context = 0; context < plan->contexts; context++) {
            struct thread *own = (struct thread *)((char *)first + context * (sizeof *own + 8 * plan->tallies));
            if (!own->is_used) continue;
            own->executions = own->fresh_blocks = own->fresh_bytes = 0;
            /* Most of the file is a hole, and punching it again is far quicker than reading it. */
            const uint64_t start = (uint64_t)own->tallies, end = start + 8 * plan->tallies;
            const uint64_t low = (start + PAGE - 1) / PAGE * PAGE, high = end / PAGE * PAGE;
            const int is_punched = low < high && !madvise((void *)low, high - low, MADV_REMOVE);
            for (uint64_t word = start; word < end; word += 8)
                if (is_punched && word == low) word = high - 8; else *(uint64_t *)word = 0;
        }
}

void prepare_threads(void) {
    pthread_key_create(&ending, leave_thread);
    pthread_atfork(NULL, NULL, enter_child);
}

#define PREPARE start_counting
#include "../../thread_starts.h"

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

static pthread_key_t ending;
static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static struct thread *idle; /* those of threads that have ended, which new ones go on with */

static struct thread *new_tallies(void) {
    char path[sizeof folder + 32];
    const size_t size = sizeof(struct thread) + 8 * plan->tallies;
    snprintf(path, sizeof path, "%s/tallies-XXXXXX", folder);
    const int file = mkstemp(path);
    if (file < 0) return NULL;
    struct thread *own = ftruncate(file, size) ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (own == MAP_FAILED) return NULL;
    madvise(own, size, MADV_RANDOM);
    return prepare_private_caches(own) ? own->self = own : NULL;
}

/* A thread that gets none goes on with those that it inherited, and may then lose some counts. */
void enter_thread(void) {
    if (!plan) return;
    const int saved = errno;
    pthread_mutex_lock(&idle_lock);
    struct thread *own = idle;
    if (own) idle = own->next_idle;
    pthread_mutex_unlock(&idle_lock);
    if ((own || (own = new_tallies())) && !syscall(SYS_arch_prctl, ARCH_SET_GS, own))
        pthread_setspecific(ending, own);
    else
        report_failure("thread", 0);
    unblock_traps();
    errno = saved;
}

static void leave_thread(void *own) {
    pthread_mutex_lock(&idle_lock);
    ((struct thread *)own)->next_idle = idle;
    idle = own;
    pthread_mutex_unlock(&idle_lock);
}

/* The mappings that a child inherits are still its parent's files. */
static void enter_child(void) {
    idle = NULL;
    pthread_mutex_init(&idle_lock, NULL);
    enter_thread();
}

void prepare_threads(void) {
    pthread_key_create(&ending, leave_thread);
    pthread_atfork(NULL, NULL, enter_child);
}

#define PREPARE start_counting
#include "../../thread_starts.h"

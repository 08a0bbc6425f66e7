/* Threads that take work sooner than OpenMP's, whose every fork and join is two system calls.
   The caller never waits for a worker to wake: it takes back any task that has not been started. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { MOST_WORKERS = 1023, CACHE_LINE = 64, LARGEST_JOB = 1024 };
/* A waiting thread spins, then also offers its CPU to others, and at last sleeps. */
enum { SPINS_BETWEEN_CLOCKS = 64, YIELD_AFTER_NANOSECONDS = 30000, SLEEP_AFTER_NANOSECONDS = 2000000 };
enum state { IDLE, ASLEEP, OFFERED, RUNNING, ENDING };

typedef void run_task(void *job, int64_t task);

/* A cache line that passes between cores costs as much as a thousand multiply-adds. So the job is
   copied here, away from the caller's busy stack, and only if it differs from the last one. */
static _Alignas(CACHE_LINE) struct {
    run_task *run;
    int64_t tasks, team;
    char job[LARGEST_JOB];
} offer;

static struct worker {
    _Alignas(2 * CACHE_LINE) atomic_int state; /* lines are fetched in pairs */
    pthread_t thread;
    sem_t alarm;
    cpu_set_t place;
} workers[MOST_WORKERS];

static _Alignas(2 * CACHE_LINE) _Atomic int64_t next_task;
static _Alignas(2 * CACHE_LINE) atomic_flag taken = ATOMIC_FLAG_INIT;
static int64_t started;
/* The OpenMP team whose places the workers have, and how many of them have been moved there. */
static int64_t placed_team, placed;

static int change(struct worker *worker, int from, int to) {
    return atomic_load_explicit(&worker->state, memory_order_relaxed) == from &&
           atomic_compare_exchange_strong(&worker->state, &from, to);
}

struct wait {
    int64_t spins, since;
};

/* One more turn of a waiting loop. True once it has lasted long enough for a sleep. */
static int wait_a_moment(struct wait *wait) {
    if (++wait->spins % SPINS_BETWEEN_CLOCKS) {
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
        return 0;
    }
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    const int64_t now = clock.tv_sec * 1000000000 + clock.tv_nsec;
    if (!wait->since) wait->since = now;
    if (now - wait->since > YIELD_AFTER_NANOSECONDS) sched_yield();
    return now - wait->since > SLEEP_AFTER_NANOSECONDS;
}

static void run_from(int64_t task) {
    for (; task < offer.tasks; task = offer.tasks > offer.team ? atomic_fetch_add(&next_task, 1) : offer.tasks)
        offer.run(offer.job, task);
}

static void *serve(void *own) {
    struct worker *worker = own;
    for (struct wait wait = {0}; atomic_load(&worker->state) != ENDING;) {
        if (change(worker, OFFERED, RUNNING)) {
            run_from(worker - workers + 1);
            atomic_store_explicit(&worker->state, IDLE, memory_order_release);
            wait = (struct wait){0};
        } else if (wait_a_moment(&wait) && change(worker, IDLE, ASLEEP)) {
            while (sem_wait(&worker->alarm)) continue;
            wait = (struct wait){0};
        }
    }
    return NULL;
}

static void tell(struct worker *worker, int state) {
    if (atomic_exchange(&worker->state, state) == ASLEEP) sem_post(&worker->alarm);
}

static int have_workers(int64_t count) {
    if (started >= count) return 1;
    sigset_t blocked, before; /* Ctrl-C and the like are for the program's own threads. */
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    for (; started < count && started < MOST_WORKERS; started++) {
        struct worker *worker = &workers[started];
        atomic_store(&worker->state, IDLE);
        if (sem_init(&worker->alarm, 0, 0) || pthread_create(&worker->thread, NULL, serve, worker)) break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started >= count;
}

/* From teams.f90: calls `note` on each thread of an OpenMP team. */
void objblas_on_each_thread(void (*note)(int64_t thread), int64_t team);

static void note_place(int64_t thread) {
    if (thread > 0 && thread <= MOST_WORKERS) sched_getaffinity(0, sizeof(cpu_set_t), &workers[thread - 1].place);
}

/* Each worker goes where OpenMP binds the thread of its number, whatever the policy and the places. */
static void bind_workers(int64_t count, int64_t openmp_team) {
    if (placed_team != openmp_team) objblas_on_each_thread(note_place, openmp_team), placed = 0;
    for (placed_team = openmp_team; placed < count; placed++)
        pthread_setaffinity_np(workers[placed].thread, sizeof(cpu_set_t), &workers[placed].place);
}

/* PyTorch's threads spin for milliseconds after each of its operations, on the CPUs that ours would need.
   So once it is loaded, they run the tasks. Its OpenMP need not be the one that we link. */
static struct {
    unsigned long long loads; /* of libraries, when it was last looked for */
    int is_forked;            /* and so its threads are gone, though it does not know */
    void (*parallel)(void (*)(void *), void *, unsigned, unsigned);
    int (*most_threads)(void), (*threads)(void), (*thread)(void);
} host;

static int count_loads(struct dl_phdr_info *library, size_t size, void *loads) {
    *(unsigned long long *)loads = library->dlpi_adds;
    return 1;
}

/* The fork may have come before we were loaded. Linux marks a process that has run no program since its own. */
static int may_be_forked(void) {
    enum { FORKED_WITHOUT_EXEC = 0x40 };
    char line[512] = "";
    unsigned flags = FORKED_WITHOUT_EXEC;
    FILE *const stat = fopen("/proc/self/stat", "re");
    if (!stat) return 1;
    const char *const after_name = fgets(line, sizeof line, stat) ? strrchr(line, ')') : NULL;
    if (after_name) sscanf(after_name, ") %*c %*d %*d %*d %*d %*d %u", &flags);
    fclose(stat);
    return (flags & FORKED_WITHOUT_EXEC) != 0;
}

static int has_host(void) {
    if (host.is_forked || host.parallel) return !host.is_forked;
    unsigned long long loads = 0;
    dl_iterate_phdr(count_loads, &loads);
    void *torch = loads == host.loads ? NULL : dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    host.loads = loads;
    if (!torch) return 0;
    host.is_forked = may_be_forked();
    if (host.is_forked) return 0;
    host.most_threads = dlsym(torch, "omp_get_max_threads");
    host.threads = dlsym(torch, "omp_get_num_threads");
    host.thread = dlsym(torch, "omp_get_thread_num");
    if (host.most_threads && host.threads && host.thread) host.parallel = dlsym(torch, "GOMP_parallel");
    return host.parallel != NULL;
}

static void serve_as_guest(void *unused) {
    for (int64_t first = host.thread(); first < offer.team; first += host.threads()) run_from(first);
}

static void make_offer(run_task *run, void *job, int64_t bytes, int64_t tasks, int64_t team) {
    if (tasks > team) atomic_store(&next_task, team);
    if (offer.run != run || offer.tasks != tasks || offer.team != team) offer.run = run, offer.tasks = tasks, offer.team = team;
    if (memcmp(offer.job, job, bytes)) memcpy(offer.job, job, bytes);
}

/* Runs tasks 0 to tasks - 1. The first `team` go to one thread each, and the rest to whoever is free.
   Unless `openmp_team` is zero, the threads are bound as those of such a team are.
   Returns 0, having run none, if another caller has the pool or the system refuses a thread. */
int objblas_pool_run(run_task *run, void *job, int64_t bytes, int64_t tasks, int64_t team, int64_t openmp_team) {
    if (bytes > LARGEST_JOB || atomic_flag_test_and_set(&taken)) return 0;
    if (has_host() && host.most_threads() >= team) {
        make_offer(run, job, bytes, tasks, team);
        host.parallel(serve_as_guest, NULL, 0, 0); /* all of its team, since it ends the threads that it leaves out */
        atomic_flag_clear(&taken);
        return 1;
    }
    const int ready = have_workers(team - 1);
    if (ready && openmp_team) bind_workers(team - 1, openmp_team);
    if (ready) {
        struct worker *const end = workers + team - 1;
        make_offer(run, job, bytes, tasks, team);
        for (struct worker *worker = workers; worker < end; worker++) tell(worker, OFFERED);
        run_from(0);
        for (struct worker *worker = workers; worker < end; worker++)
            if (change(worker, OFFERED, IDLE)) run(job, worker - workers + 1);
        for (struct worker *worker = workers; worker < end; worker++)
            for (struct wait wait = {0}; atomic_load(&worker->state) == RUNNING;)
                if (wait_a_moment(&wait)) nanosleep(&(struct timespec){0, YIELD_AFTER_NANOSECONDS}, NULL);
    }
    atomic_flag_clear(&taken);
    return ready;
}

/* Ends the workers, unless they are at work. The next run starts new ones. */
void objblas_pool_end(void) {
    if (atomic_flag_test_and_set(&taken)) return;
    for (placed = 0; started > 0; started--) {
        tell(&workers[started - 1], ENDING);
        pthread_join(workers[started - 1].thread, NULL);
        sem_destroy(&workers[started - 1].alarm);
    }
    atomic_flag_clear(&taken);
}

static void forget_workers(void) {
    started = placed = placed_team = 0;
    host.is_forked = 1;
    atomic_flag_clear(&taken);
}

__attribute__((constructor)) static void watch_for_forks(void) { pthread_atfork(NULL, NULL, forget_workers); }

/* Preloaded into a program: notes where each thread is, by two clocks of its own CPU time.

   A perf event gives the samples in user code, over 1,000 a second. It needs no hardware counter,
   but containers often forbid it. A CPU timer is always allowed and also sees time in the kernel,
   but comes only at the kernel's tick. Neither runs while a thread sleeps, so they wake none.
   sleepers.c looks at sleeping threads. */
#include "../common/interposing.h"
#include "../common/signals.h"
#include "../common/system_calls.h"
#include "../common/text.h"
#include "../common/threads.h"
#include "calls.h"
#include "registers.h"
#include "stacks.h"
#include <fcntl.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

/* SIGURG is ignored by default, so a program that resets its handlers is not killed by it. */
enum { SAMPLING_SIGNAL = SIGURG, PERIOD = 900000 /* ns */ };
enum { SNAPSHOTS_PER_DOUBLING = 2048 }; /* of the run's samples */

/* The kernel's clocks for this thread's whole time and its user time, as its ticks found them. */
enum { TICKED_TIME = (int)(~0u << 3 | 4), TICKED_USER_TIME = (int)(~0u << 3 | 5) };

static int is_sampling;
static pthread_key_t ending_key;
static struct process process;

static THREAD_LOCAL struct {
    uint32_t id;
    int timer;
    void *event;
    struct stack_reader *reader;
    struct chunk_header *samples;
    struct chunk_header *snapshots;
    /* The rest are as of its last sample. */
    uint64_t cpu;
    uint64_t wall;
    uint64_t kernel_ticks;
    long sleeps;
    struct position last_in_kernel;
} own;

static uint64_t now(clockid_t clock) {
    struct timespec time = {0};
    KERNEL(clock_gettime, clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static int tick_was_in_kernel(void) {
    const uint64_t before = own.kernel_ticks;
    const uint64_t user = now(TICKED_USER_TIME);
    own.kernel_ticks = now(TICKED_TIME) - user;
    return (int64_t)(own.kernel_ticks - before) > PERIOD;
}

static void take_snapshot(uint64_t sample_number, uint64_t wall, const mcontext_t *state) {
    uint64_t one_in = 1;
    while (2 * one_in * SNAPSHOTS_PER_DOUBLING <= sample_number)
        one_in *= 2;
    /* Threads take turns, so every second sample might always be the same thread's. */
    const int is_chosen = (sample_number * 0x9E3779B97F4A7C15 >> 24) % one_in == 0;
    struct snapshot snapshot = {wall, own.id};
    if (is_chosen && read_registers(state, &snapshot))
        store(&process.storage, &own.snapshots, SNAPSHOT_CHUNK, &snapshot, sizeof snapshot);
}

/* Returns its number, or 0 if it was thinned out. */
static uint64_t add_sample(struct position position, uint64_t wall, uint64_t nanoseconds) {
    if (!is_kept(process.storage.file.header, wall))
        return 0;
    const struct sample sample = {position, wall, nanoseconds / 1000, own.id};
    return store_sample(&process.storage, &own.samples, sample);
}

/* A thread that is never sampled needs none. */
static int has_reader(void) {
    if (own.reader)
        return 1;
    const long address = KERNEL(mmap, NULL, sizeof *own.reader, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    own.reader = address < 0 ? NULL : (struct stack_reader *)address;
    return own.reader != NULL;
}

static struct position position_of(const mcontext_t *state) {
    const struct registers registers = registers_for_unwinding(state);
    struct position position = native_position(own.reader, &process, &registers);
    const struct python_reading reading = {&interpreter, &own.reader->unwinder.stack, NULL,
                                           registers.values[STACK_POINTER], own.reader->native.top};
    read_own_python_stack(&reading, &own.reader->python);
    position.python_frame = store_python_stack(own.reader);
    return position;
}

/* A thread that never chose to sleep was off the CPU only because something else was on it. */
static void note_preemption(uint64_t wall, uint64_t spent) {
    struct rusage usage;
    if (KERNEL(getrusage, RUSAGE_THREAD, &usage))
        return;
    const uint64_t elapsed = wall - own.wall;
    if (usage.ru_nvcsw == own.sleeps && elapsed > spent + PERIOD / 4 && own.samples)
        own.samples->preempted_nanoseconds += elapsed - spent;
    own.sleeps = usage.ru_nvcsw;
    own.wall = wall;
}

/* Against the page faults, this shows whether the same memory is faulted in again and again. */
static void note_resident_pages(void) {
    char text[64] = {0};
    const int file = KERNEL(openat, AT_FDCWD, "/proc/self/statm", O_RDONLY | O_CLOEXEC);
    KERNEL(read, file, text, sizeof text - 1);
    KERNEL(close, file);
    uint64_t pages = 0;
    for (const char *digit = strchr(text, ' '); digit && *++digit >= '0';)
        pages = 10 * pages + *digit - '0';
    if (pages > own.samples->resident_pages)
        own.samples->resident_pages = pages;
    struct rusage usage;
    if (!KERNEL(getrusage, RUSAGE_SELF, &usage))
        own.samples->page_faults = usage.ru_minflt;
}

/* Each sample stands for the CPU time since the last. The perf event is silent in the kernel, so
   time beyond its period was spent there, and goes to where a tick last found the thread there. */
static void sample(const mcontext_t *state, int is_tick) {
    const int in_kernel = is_tick && tick_was_in_kernel();
    const uint64_t cpu = now(CLOCK_THREAD_CPUTIME_ID);
    const uint64_t spent = cpu - own.cpu;
    const int is_second_clock = is_tick && own.event;
    if (is_second_clock && !in_kernel && spent < 8 * PERIOD)
        return;
    const uint64_t wall = now(CLOCK_MONOTONIC);
    if (!is_kept(process.storage.file.header, wall) || !has_reader()) {
        note_preemption(wall, spent);
        own.cpu = cpu;
        return;
    }
    struct position position = position_of(state);
    position.state = in_kernel ? IN_KERNEL : RUNNING;
    if (in_kernel)
        own.last_in_kernel = position;
    if (in_kernel && own.samples)
        note_resident_pages();
    if (is_second_clock && spent < 2 * PERIOD)
        return;

    const int was_in_kernel = !is_tick && own.last_in_kernel.address && 2 * spent > 3 * PERIOD;
    const uint64_t kernel_time = was_in_kernel ? spent - PERIOD : 0;
    if (own.last_in_kernel.caller == position.caller) /* or else that line made no such call */
        own.last_in_kernel.python_frame = position.python_frame;
    if (kernel_time)
        add_sample(own.last_in_kernel, wall - PERIOD, kernel_time);
    const uint64_t number = add_sample(position, wall, spent - kernel_time);
    if (number)
        take_snapshot(number, wall, state);
    note_preemption(wall, spent);
    own.cpu = cpu;
}

static void stop_clocks(void) {
    KERNEL(timer_delete, own.timer);
    own.timer = -1;
    if (own.event)
        KERNEL(munmap, own.event, 1);
    own.event = NULL;
}

/* Each thread stops its own clocks at its next sample. With no image, none is looked at asleep. */
static void stop_sampling(void) {
    struct samples_header *header = process.storage.file.header;
    is_sampling = 0;
    process.identity.image = 0;
    header->stop_nanoseconds = now(CLOCK_MONOTONIC);
    __atomic_add_fetch(&header->stopped_processes, 1, __ATOMIC_RELAXED);
}

static int on_sampling_signal(const siginfo_t *cause, ucontext_t *context) {
    const int is_tick = cause->si_code == SI_TIMER;
    const int is_ours = is_tick || cause->si_code == POLL_IN;
    if (is_ours && own.id && !is_sampling)
        stop_clocks();
    else if (is_ours && context && own.id)
        sample(&context->uc_mcontext, is_tick);
    return is_ours;
}

/* A mapping keeps the event alive, so its descriptor can be closed. */
static void *start_event(void) {
    const struct perf_event_attr wanted = {.size = sizeof wanted,
                                           .type = PERF_TYPE_SOFTWARE,
                                           .config = PERF_COUNT_SW_CPU_CLOCK,
                                           .sample_period = PERIOD,
                                           .disabled = 1,
                                           .exclude_kernel = 1,
                                           .exclude_hv = 1};
    const struct f_owner_ex owner = {F_OWNER_TID, own.id};
    const int file = KERNEL(perf_event_open, &wanted, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (file < 0)
        return NULL;
    const int is_set = !KERNEL(fcntl, file, F_SETSIG, SAMPLING_SIGNAL) &&
                       !KERNEL(fcntl, file, F_SETOWN_EX, &owner) &&
                       !KERNEL(fcntl, file, F_SETFL, O_ASYNC);
    const long event = is_set ? KERNEL(mmap, NULL, 1, PROT_READ, MAP_SHARED, file, 0) : -1;
    if (event >= 0)
        KERNEL(ioctl, file, PERF_EVENT_IOC_ENABLE, 0);
    KERNEL(close, file);
    return event < 0 ? NULL : (void *)event;
}

static void start_timer(void) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SAMPLING_SIGNAL};
    const struct itimerspec often = {{0, 500000}, {0, 500000}}; /* which is rounded up to a tick */
    event._sigev_un._tid = own.id;
    if (KERNEL(timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &own.timer))
        own.timer = -1;
    else
        KERNEL(timer_settime, own.timer, 0, &often, NULL);
}

/* objblas frees the slot when the thread is gone. */
static void ask_to_be_watched(void) {
    struct watched_thread *slots = process.storage.file.header->watched;
    for (struct watched_thread *slot = slots; slot < slots + MOST_WATCHED; slot++) {
        uint32_t none = 0;
        if (slot->thread || !__atomic_compare_exchange_n(&slot->thread, &none, own.id, 0,
                                                         __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            continue;
        slot->process = process.storage.process;
        slot->pthread = pthread_self();
        slot->identity = (uint64_t)&process.identity;
        __atomic_store_n(&slot->image, process.identity.image, __ATOMIC_RELEASE);
        return;
    }
}

void enter_thread(void) {
    if (!is_sampling)
        return;
    memset(&own, 0, sizeof own);
    own.sleeps = -1;
    tick_was_in_kernel();
    own.cpu = now(CLOCK_THREAD_CPUTIME_ID);
    own.id = KERNEL(gettid, 0);
    own.event = start_event();
    start_timer();
    ask_to_be_watched();
    pthread_setspecific(ending_key, &own);
    unblock_reserved_signals();
}

void enter_running_thread(void) {
    enter_thread();
}

static void leave_thread(void *unused) {
    __atomic_store_n(&own.id, 0, __ATOMIC_SEQ_CST); /* a signal may still be on its way */
    stop_clocks();
    give_back(&process.storage, own.samples);
    give_back(&process.storage, own.snapshots);
    if (!own.reader)
        return;
    give_back(&process.storage, own.reader->frames);
    KERNEL(munmap, own.reader, sizeof *own.reader);
}

static void enter_process(void) {
    const uint32_t parent = KERNEL(getppid, 0);
    start_storage(&process.storage, process.storage.file, KERNEL(getpid, 0), parent);
    process.identity.image = process.storage.image;
    process.identity.parent = parent;
    process.identity.interpreter = (uint64_t)&interpreter;
    enter_thread();
}

/* A forked child has no clocks, and its chunks are still its parent's. It needs its own entries for
   mappings and frames, which a new epoch brings about. */
static void enter_child(void) {
    process.maps.count = 0;
    process.maps.is_reading = 0;
    process.maps.chunk = NULL;
    process.identity.epoch++;
    enter_process();
}

EXPORT int dlclose(void *library) {
    const int failure = NEXT(dlclose)(library);
    forget_mappings(&process.maps, &process.identity.epoch);
    return failure;
}

static int open_storage(void) {
    static char path[PATH_MAX];
    const char *given = getenv("OBJBLAS_SAMPLES");
    if (given && JOIN(path, given))
        process.storage.file = open_sample_file(path);
    return process.storage.file.header != NULL;
}

static void start_sampling(void) {
    const int saved = errno;
    /* A goroutine's own stack is too small for any handler. */
    reserve_signal(SAMPLING_SIGNAL, on_sampling_signal, SA_ONSTACK);
    pthread_key_create(&ending_key, leave_thread);
    await_python();
    is_sampling = open_storage();
    if (is_sampling) {
        pthread_atfork(NULL, NULL, enter_child);
        enter_process();
        start_counting_calls(process.storage.file.header, stop_sampling);
    }
    errno = saved;
}

__attribute__((constructor)) void start_library(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_sampling);
}

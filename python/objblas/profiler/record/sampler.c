/* Preloaded into a program: notes where each thread is, by two clocks of its own CPU time.

   A perf event gives the samples in user code, over 1,000 a second. It needs no hardware counter,
   but containers often forbid it. A CPU timer is always allowed and also sees time in the kernel,
   but comes only at the kernel's tick. Neither runs while a thread sleeps, so they wake none.
   Samples go to a mapped file, which survives a crash and takes none of the program's descriptors. */
#define _GNU_SOURCE
#include "python/frames.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

#define NEXT(name) ({ static __typeof__(name) *next; next ? next : (next = dlsym(RTLD_NEXT, #name)); })

/* SIGURG is ignored by default, so a program that resets its handlers is not killed by it. */
enum { TICK = SIGURG, PERIOD = 900000 /* ns */, MOST_RANGES = 2048, MOST_SAMPLES = 1 << 23 };
enum { CALLERS = 3, SNAPSHOTS = 4096, STACK_WORDS = 512, PAGE = 4096 };

/* sample_files.py reads these layouts. */
struct place { uint64_t address, callers[CALLERS], python_line; uint32_t epoch, in_kernel; };
struct sample { struct place place; uint64_t nanoseconds; uint32_t cpu_microseconds, thread; };
struct snapshot { uint64_t sample, registers[16]; uint32_t subnormal_doubles, subnormal_floats; };
struct record {
    uint64_t count, room, preempted_nanoseconds, most_pages, page_faults, maps_length, process;
    struct snapshot snapshots[SNAPSHOTS];
    char maps[1 << 23]; /* the executable lines of /proc/self/maps, each after its epoch */
    struct sample samples[];
};

static struct record *record;
static struct range { uint64_t low, high; int is_system; } ranges[MOST_RANGES];
static int range_count;
static uint32_t epoch; /* after a dlclose, another library may come to the same address */
static char reading_maps;
static pthread_key_t clocks_key;
static struct sigaction programs_action;
/* Other kinds of thread-local storage may allocate, which a signal handler must not. */
static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
    uint64_t cpu, wall, kernel_ticks;
    long sleeps;
    struct place last_in_kernel;
    void *event;
    uint32_t id;
    int timer;
} own;

static uint64_t now(clockid_t clock) {
    struct timespec time = {0};
    syscall(SYS_clock_gettime, clock, &time); /* clock_reads.c counts calls of the function */
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static const struct range *range_of(uint64_t address) {
    for (int index = __atomic_load_n(&range_count, __ATOMIC_ACQUIRE); index--;)
        if (ranges[index].low <= address && address < ranges[index].high) return ranges + index;
    return NULL;
}

static uint64_t hexadecimal(const char **text) {
    uint64_t value = 0;
    for (char digit; (digit = *(*text)++) >= '0';) value = 16 * value + (digit > '9' ? digit - 'a' + 10 : digit - '0');
    return value;
}

/* binary/functions.py has the same list. */
static int is_system_library(const char *line) {
    static const char *const names[] = {"/libc.so", "/libc-2.", "/libm.so", "/libm-2.", "/libmvec", "/libgfortran", "/libstdc++", "/libgcc_s"};
    for (size_t index = 0; index < sizeof names / sizeof *names; index++)
        if (strstr(line, names[index])) return 1;
    return 0;
}

static void note_mapping(const char *line, size_t length, uint64_t wanted) {
    const char *text = line;
    const uint64_t low = hexadecimal(&text), high = hexadecimal(&text);
    const int is_new = text[2] == 'x' && (!range_of(low) || (low <= wanted && wanted < high && !range_of(wanted)));
    if (!is_new || range_count == MOST_RANGES || record->maps_length + length + 9 > sizeof record->maps) return;
    char *entry = record->maps + record->maps_length;
    for (int digit = 0; digit < 8; digit++) entry[digit] = "0123456789abcdef"[epoch >> (28 - 4 * digit) & 15];
    entry[8] = ' ';
    memcpy(entry + 9, line, length);
    record->maps_length += length + 9;
    ranges[range_count] = (struct range){low, high, is_system_library(line)};
    __atomic_add_fetch(&range_count, 1, __ATOMIC_RELEASE);
}

/* A library may be loaded at any time, so the maps are read when a sample falls in a new place. */
static void read_maps(uint64_t wanted) {
    static char block[4096], line[4352];
    if (__atomic_test_and_set(&reading_maps, __ATOMIC_ACQUIRE)) return;
    const int file = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    size_t length = 0;
    for (ssize_t got; file >= 0 && (got = syscall(SYS_read, file, block, sizeof block)) > 0;)
        for (ssize_t index = 0; index < got; index++) {
            if (length < sizeof line - 1) line[length++] = block[index];
            if (block[index] != '\n') continue;
            line[length] = 0;
            note_mapping(line, length, wanted);
            length = 0;
        }
    if (file >= 0) syscall(SYS_close, file);
    __atomic_clear(&reading_maps, __ATOMIC_RELEASE);
}

/* The first words on the stack that point into the user's code. The reader keeps the first of them
   that follows a call to a library. The kernel does the reading, since a stack may end anywhere. */
static void find_callers(uint64_t *callers, uint64_t stack, uint64_t link) {
    int found = 0;
    const struct range *range = range_of(link);
    if (range && !range->is_system) callers[found++] = link;
    for (uint64_t words[64], end = stack + 8 * STACK_WORDS; stack < end && found < CALLERS;) {
        const size_t size = PAGE - stack % PAGE < sizeof words ? PAGE - stack % PAGE : sizeof words;
        const struct iovec ours = {words, size}, theirs = {(void *)stack, size};
        if (syscall(SYS_process_vm_readv, own.id, &ours, 1L, &theirs, 1L, 0L) != (ssize_t)size) return;
        for (size_t index = 0; index < size / 8 && found < CALLERS; index++)
            if (words[index] >= PAGE && (range = range_of(words[index])) && !range->is_system) callers[found++] = words[index];
        stack += size;
    }
}

static struct place place_of(const mcontext_t *state) {
#ifdef __aarch64__
    const uint64_t address = state->pc, stack = state->sp, link = state->regs[30];
#else
    const uint64_t address = state->gregs[REG_RIP], stack = state->gregs[REG_RSP], link = 0;
#endif
    struct place place = {address, .python_line = python_line(), .epoch = epoch};
    if (!range_of(address)) read_maps(address);
    const struct range *range = range_of(address);
    if (range && range->is_system) find_callers(place.callers, stack, link);
    return place;
}

/* The registers at a fair choice of the samples, from which addresses and operands can be told. */
static void take_snapshot(uint64_t sample, const mcontext_t *state) {
#ifdef __x86_64__
    static const int order[16] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                  REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    const uint64_t slot = sample < SNAPSHOTS ? sample : (sample * 0x9E3779B97F4A7C15 >> 24) % (sample + 1);
    if (slot >= SNAPSHOTS) return;
    struct snapshot snapshot = {sample + 1};
    const int has_met_one = state->fpregs && state->fpregs->mxcsr & 2;
    for (int number = 0; number < 16; number++) {
        snapshot.registers[number] = state->gregs[order[number]];
        if (!has_met_one) continue;
        const uint32_t low = state->fpregs->_xmm[number].element[0], high = state->fpregs->_xmm[number].element[1];
        snapshot.subnormal_doubles |= (!(high & 0x7FF00000) && (high << 1 | low)) << number;
        snapshot.subnormal_floats |= (!(low & 0x7F800000) && low << 1) << number;
    }
    record->snapshots[slot] = snapshot;
#endif
}

static uint64_t add_sample(struct place place, uint64_t wall, uint64_t nanoseconds) {
    const uint64_t slot = __atomic_fetch_add(&record->count, 1, __ATOMIC_RELAXED);
    if (slot < record->room) record->samples[slot] = (struct sample){place, wall, nanoseconds / 1000, own.id};
    return slot;
}

/* The kernel's clocks for this thread's whole time and its user time, as the ticks found it. */
static int tick_was_in_kernel(void) {
    const uint64_t before = own.kernel_ticks, user = now(~0u << 3 | 5);
    own.kernel_ticks = now(~0u << 3 | 4) - user;
    return (int64_t)(own.kernel_ticks - before) > PERIOD;
}

/* A thread that never chose to sleep was off the CPU only because something else was on it. */
static void note_preemption(uint64_t wall, uint64_t spent) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    if (usage.ru_nvcsw == own.sleeps && wall - own.wall > spent + PERIOD / 4)
        __atomic_add_fetch(&record->preempted_nanoseconds, wall - own.wall - spent, __ATOMIC_RELAXED);
    own.sleeps = usage.ru_nvcsw, own.wall = wall;
}

/* Against the page faults, this shows whether the same memory is faulted in again and again. */
static void note_resident_pages(void) {
    char text[64] = {0};
    uint64_t pages = 0;
    const int file = syscall(SYS_openat, AT_FDCWD, "/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    syscall(SYS_read, file, text, sizeof text - 1);
    syscall(SYS_close, file);
    for (const char *digit = strchr(text, ' '); digit && *++digit >= '0';) pages = 10 * pages + *digit - '0';
    if (pages > record->most_pages) record->most_pages = pages;
    struct rusage usage;
    if (!getrusage(RUSAGE_SELF, &usage)) record->page_faults = usage.ru_minflt;
}

/* Each sample stands for the CPU time since the last. The perf event is silent in the kernel, so
   time beyond its period was spent there, and goes to where a tick last found the thread there. */
static void sample(const mcontext_t *state, int is_tick) {
    const int in_kernel = is_tick && tick_was_in_kernel();
    const uint64_t cpu = now(CLOCK_THREAD_CPUTIME_ID), spent = cpu - own.cpu;
    if (is_tick && own.event && !in_kernel && spent < 8 * PERIOD) return;
    struct place place = place_of(state);
    if ((place.in_kernel = in_kernel)) own.last_in_kernel = place, note_resident_pages();
    if (is_tick && own.event && spent < 2 * PERIOD) return;
    const uint64_t wall = now(CLOCK_MONOTONIC);
    const uint64_t hidden = !is_tick && own.last_in_kernel.address && 2 * spent > 3 * PERIOD ? spent - PERIOD : 0;
    own.last_in_kernel.python_line = place.python_line; /* which is the more recent */
    if (hidden) add_sample(own.last_in_kernel, wall - PERIOD, hidden);
    take_snapshot(add_sample(place, wall, spent - hidden), state);
    note_preemption(wall, spent);
    own.cpu = cpu;
}

static void on_signal(int signal, siginfo_t *cause, void *context) {
    const int saved = errno, is_ours = cause->si_code == SI_TIMER || cause->si_code == POLL_IN;
    if (is_ours && record && own.id) sample(&((ucontext_t *)context)->uc_mcontext, cause->si_code == SI_TIMER);
    errno = saved;
    if (!is_ours && programs_action.sa_handler != SIG_DFL && programs_action.sa_handler != SIG_IGN)
        programs_action.sa_sigaction(signal, cause, context); /* a plain handler ignores the last two */
}

/* A mapping keeps the event alive, so its descriptor can be closed. */
static void *start_event(void) {
    const struct perf_event_attr wanted = {.size = sizeof wanted, .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK,
                                           .sample_period = PERIOD, .disabled = 1, .exclude_kernel = 1, .exclude_hv = 1};
    const struct f_owner_ex owner = {F_OWNER_TID, own.id};
    const int file = syscall(SYS_perf_event_open, &wanted, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (file < 0) return NULL;
    const int is_set = !fcntl(file, F_SETSIG, TICK) && !fcntl(file, F_SETOWN_EX, &owner) && !fcntl(file, F_SETFL, O_ASYNC);
    void *event = is_set ? mmap(NULL, 1, PROT_READ, MAP_SHARED, file, 0) : MAP_FAILED;
    if (event != MAP_FAILED) ioctl(file, PERF_EVENT_IOC_ENABLE, 0);
    close(file);
    return event == MAP_FAILED ? NULL : event;
}

/* Raw calls, since timer_create is in another library before glibc 2.34. */
static void start_clocks(void) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TICK};
    const struct itimerspec often = {{0, 500000}, {0, 500000}}; /* the kernel rounds it up to a tick */
    const int saved = errno;
    sigset_t tick;
    memset(&own, 0, sizeof own);
    own.id = event._sigev_un._tid = syscall(SYS_gettid);
    own.event = start_event();
    own.sleeps = -1;
    tick_was_in_kernel();
    own.cpu = now(CLOCK_THREAD_CPUTIME_ID);
    if (!syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &own.timer)) {
        syscall(SYS_timer_settime, own.timer, 0, &often, NULL);
        pthread_setspecific(clocks_key, &own);
    }
    sigemptyset(&tick);
    sigaddset(&tick, TICK);
    pthread_sigmask(SIG_UNBLOCK, &tick, NULL);
    errno = saved;
}

static void stop_clocks(void *unused) {
    syscall(SYS_timer_delete, own.timer);
    if (own.event) munmap(own.event, 1);
}

/* In each new process: a forked child has a copy of its parent's record, and no clocks. */
static void start_process(void) {
    const char *folder = getenv("OBJBLAS_SAMPLES");
    const int saved = errno;
    char path[4200];
    struct rlimit limit;
    record = NULL, range_count = reading_maps = 0;
    snprintf(path, sizeof path, "%s/samples-XXXXXX", folder ? folder : "");
    const int file = folder ? mkstemp(path) : -1;
    getrlimit(RLIMIT_FSIZE, &limit);
    for (uint64_t room = MOST_SAMPLES; file >= 0 && room && !record; room /= 16) { /* the file is sparse */
        const size_t size = sizeof *record + room * sizeof(struct sample);
        if (size > limit.rlim_cur || ftruncate(file, size)) continue;
        struct record *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        if (mapped == MAP_FAILED) continue;
        madvise(mapped, size, MADV_RANDOM); /* or each fault would fill megabytes of it */
        mapped->room = room, mapped->process = getpid();
        record = mapped;
    }
    if (file >= 0) close(file);
    if (record) start_clocks();
    errno = saved;
}

static void start_sampling(void) {
    const struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    NEXT(sigaction)(TICK, &action, &programs_action);
    pthread_key_create(&clocks_key, stop_clocks);
    pthread_atfork(NULL, NULL, start_process);
    await_python();
    start_process();
}

/* Another library's constructor may start threads before ours has run. */
__attribute__((constructor)) static void start_once(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_sampling);
}

/* A program's own handler, such as that of Open MPI's launcher, gets only the signals that are not ours. */
int sigaction(int number, const struct sigaction *action, struct sigaction *before) {
    if (number != TICK) return NEXT(sigaction)(number, action, before);
    start_once();
    const struct sigaction earlier = programs_action;
    if (action) programs_action = *action;
    if (before) *before = earlier;
    return 0;
}

sighandler_t signal(int number, sighandler_t handler) {
    struct sigaction action = {.sa_handler = handler}, before;
    if (number != TICK) return NEXT(signal)(number, handler);
    sigaction(number, &action, &before);
    return before.sa_handler;
}

int dlclose(void *library) {
    const int failure = NEXT(dlclose)(library);
    while (__atomic_test_and_set(&reading_maps, __ATOMIC_ACQUIRE)) {}
    range_count = 0, epoch++;
    __atomic_clear(&reading_maps, __ATOMIC_RELEASE);
    return failure;
}

static void enter_thread(void) {
    if (record) start_clocks();
}

/* For late_loading.c. */
__attribute__((visibility("hidden"))) void enter_running_thread(void) { enter_thread(); }

#define PREPARE start_once
#include "thread_starts.h"

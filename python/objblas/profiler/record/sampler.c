/* Preloaded into a program: notes where each thread is at every tick of its own CPU clock.
   That clock needs no privilege, and stands still while a thread sleeps, so it wakes none.
   Samples go to a mapped file, which survives a crash and takes none of the program's descriptors. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Ignored by default, so a program that resets its handlers is not killed by it. */
enum { TICK = SIGURG, MOST_RANGES = 2048, MOST_SAMPLES = 1 << 23 };

/* sampling.py reads this layout. */
struct sample { uint64_t address, nanoseconds; uint32_t cpu_microseconds, thread; };
struct record {
    uint64_t count, room;
    char maps[(1 << 18) - 16]; /* the lines of /proc/self/maps in which a sample has fallen */
    struct sample samples[];
};

static struct record *record;
static struct { uint64_t low, high; } ranges[MOST_RANGES];
static int range_count;
static char reading_maps;
static pthread_key_t timer_key;
/* Other kinds of thread-local storage may allocate, which a signal handler must not. */
static _Thread_local __attribute__((tls_model("initial-exec"))) struct { uint64_t cpu; uint32_t id; int timer; } own;

static uint64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static int is_known(uint64_t address) {
    for (int index = __atomic_load_n(&range_count, __ATOMIC_ACQUIRE); index--;)
        if (ranges[index].low <= address && address < ranges[index].high) return 1;
    return 0;
}

static uint64_t hexadecimal(const char **text) {
    uint64_t value = 0;
    for (char digit; (digit = *(*text)++) >= '0';) value = 16 * value + (digit > '9' ? digit - 'a' + 10 : digit - '0');
    return value;
}

/* A library may be loaded at any time, so its place is looked up when a sample first falls in it. */
static void note_mapping(uint64_t address) {
    static char block[4096], line[4352];
    size_t length = 0, used = strlen(record->maps);
    int file = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    for (ssize_t got; file >= 0 && (got = read(file, block, sizeof block)) > 0;)
        for (ssize_t index = 0; index < got; index++) {
            if (length < sizeof line) line[length++] = block[index];
            if (block[index] != '\n') continue;
            const char *text = line;
            uint64_t low = hexadecimal(&text), high = hexadecimal(&text);
            if (low <= address && address < high && range_count < MOST_RANGES && used + length < sizeof record->maps) {
                memcpy(record->maps + used, line, length);
                ranges[range_count].low = low, ranges[range_count].high = high;
                __atomic_add_fetch(&range_count, 1, __ATOMIC_RELEASE);
                goto done;
            }
            length = 0;
        }
done:
    if (file >= 0) close(file);
}

static void take_sample(int signal, siginfo_t *cause, void *context) {
    if (!record || !own.id || cause->si_code != SI_TIMER) return;
    const int saved = errno;
#ifdef __aarch64__
    const uint64_t address = ((ucontext_t *)context)->uc_mcontext.pc;
#else
    const uint64_t address = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
#endif
    const uint64_t wall = now(CLOCK_MONOTONIC), cpu = now(CLOCK_THREAD_CPUTIME_ID);
    const uint64_t slot = __atomic_fetch_add(&record->count, 1, __ATOMIC_RELAXED);
    if (slot < record->room) record->samples[slot] = (struct sample){address, wall, (cpu - own.cpu) / 1000, own.id};
    own.cpu = cpu;
    if (!is_known(address) && !__atomic_test_and_set(&reading_maps, __ATOMIC_ACQUIRE)) {
        note_mapping(address);
        __atomic_clear(&reading_maps, __ATOMIC_RELEASE);
    }
    errno = saved;
}

/* Raw calls, since timer_create is in another library before glibc 2.34. */
static void start_timer(void) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TICK};
    const struct itimerspec often = {{0, 500000}, {0, 500000}}; /* the kernel rounds it up to a tick */
    sigset_t tick;
    own.cpu = now(CLOCK_THREAD_CPUTIME_ID);
    own.id = event._sigev_un._tid = syscall(SYS_gettid);
    if (syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &own.timer)) return;
    syscall(SYS_timer_settime, own.timer, 0, &often, NULL);
    pthread_setspecific(timer_key, &own);
    sigemptyset(&tick);
    sigaddset(&tick, TICK);
    pthread_sigmask(SIG_UNBLOCK, &tick, NULL);
}

static void stop_timer(void *unused) { syscall(SYS_timer_delete, own.timer); }

/* In each new process: a forked child has a copy of its parent's record, and no timer. */
static void start_process(void) {
    const char *folder = getenv("OBJBLAS_SAMPLES");
    char path[4200];
    struct rlimit limit;
    record = NULL, range_count = reading_maps = 0;
    snprintf(path, sizeof path, "%s/samples-XXXXXX", folder ? folder : "");
    const int file = folder ? mkstemp(path) : -1;
    if (file < 0) return;
    getrlimit(RLIMIT_FSIZE, &limit);
    for (uint64_t room = MOST_SAMPLES; room && !record; room /= 16) { /* the file is sparse */
        const size_t size = sizeof *record + room * sizeof(struct sample);
        if (size > limit.rlim_cur || ftruncate(file, size)) continue;
        struct record *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        if (mapped == MAP_FAILED) continue;
        madvise(mapped, size, MADV_RANDOM); /* or each fault would fill megabytes of it */
        mapped->room = room;
        record = mapped;
    }
    close(file);
    start_timer();
}

static void start_sampling(void) {
    const struct sigaction action = {.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(TICK, &action, NULL);
    pthread_key_create(&timer_key, stop_timer);
    pthread_atfork(NULL, NULL, start_process);
    start_process();
}

/* Another library's constructor may start threads before ours has run. */
__attribute__((constructor)) static void start_once(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_sampling);
}

struct start { void *(*routine)(void *), *argument; };

static void *sampled_thread(void *given) {
    const struct start start = *(struct start *)given;
    free(given);
    start_timer();
    return start.routine(start.argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *), void *argument) {
    __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
    struct start *start = malloc(sizeof *start);
    if (!start) return EAGAIN;
    start_once();
    *start = (struct start){routine, argument};
    const int failure = create(thread, attributes, sampled_thread, start);
    if (failure) free(start);
    return failure;
}

/* Runs in objblas, and notes where the program's threads sleep.

   A signal would cut a system call short, so a sleeping thread gets none. The kernel shows its
   stack pointer and its address in /proc, and its stack is read from here while it sleeps. */
#include "../common/interposing.h"
#include "../common/system_calls.h"
#include "../common/text.h"
#include "stacks.h"
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

enum { SHORTEST_PERIOD = 2000000 }; /* nanoseconds */
enum { PERIOD_OVER_COST = 200 };    /* a look may take the CPU from a running thread */
enum { STATUS_BYTES = 256 };

/* A process in which a thread has been seen asleep. */
struct target {
    struct target *next;
    int is_alive;
    struct chunk_header *samples;
    struct process process;
    struct stack_reader reader;
};

struct watcher {
    struct sample_file file;
    struct target *targets;
    uint64_t now;
    uint64_t period; /* since the last look */
    int saw_running;
};

static uint64_t read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

/* It is "running"; or a system call's number and arguments, the stack pointer and the address.
   Returns the length, or the negative of an error number. */
static long read_status(const struct watched_thread *watched, char *status) {
    JOIN_INTO(status, STATUS_BYTES, "/proc/", decimal(watched->process).digits, "/task/",
              decimal(watched->thread).digits, "/syscall");
    const int file = KERNEL(openat, AT_FDCWD, status, O_RDONLY | O_CLOEXEC);
    const long length = file < 0 ? file : KERNEL(read, file, status, STATUS_BYTES - 1);
    KERNEL(close, file);
    status[length > 0 ? length : 0] = 0;
    return length;
}

static enum thread_state state_in(const char *status) {
    if (starts_with(status, "running"))
        return RUNNING;
    const long call = atol(status);
    if (call == SYS_futex)
        return AWAITING_THREAD;
    return call == SYS_wait4 || call == SYS_waitid ? AWAITING_CHILD : ASLEEP;
}

static struct registers registers_in(const char *status) {
    struct registers registers = {.known = 1ull << STACK_POINTER};
    for (const char *word = status; (word = strstr(word, "0x"));) {
        word += 2;
        registers.values[STACK_POINTER] = registers.address;
        registers.address = take_hexadecimal(&word);
    }
    return registers;
}

static struct target *find_target(const struct watcher *watcher, uint32_t image) {
    struct target *target = watcher->targets;
    while (target && target->process.identity.image != image)
        target = target->next;
    return target;
}

static struct target *add_target(struct watcher *watcher, const struct watched_thread *watched) {
    struct target *target = calloc(1, sizeof *target);
    if (!target)
        return NULL;
    target->next = watcher->targets;
    target->is_alive = 1;
    target->process.identity.image = watched->image;
    start_storage(&target->process.storage, watcher->file, watched->process, 0);
    watcher->targets = target;
    return target;
}

static void free_ended_targets(struct watcher *watcher) {
    for (struct target **link = &watcher->targets; *link;) {
        struct target *target = *link;
        if (target->is_alive) {
            target->is_alive = 0; /* until one of its threads is seen again */
            link = &target->next;
            continue;
        }
        *link = target->next;
        void *chunks[] = {target->samples, target->reader.frames, target->process.maps.chunk};
        for (size_t index = 0; index < sizeof chunks / sizeof *chunks; index++)
            if (chunks[index])
                munmap(chunks[index], CHUNK_BYTES);
        free(target);
    }
}

/* Returns 0 if the process has become another program, or may not be read. */
static int update_identity(struct target *target, const struct watched_thread *watched) {
    struct process *process = &target->process;
    struct reader *memory = &target->reader.unwinder.code;
    struct identity identity;
    start_reading(memory, watched->process);
    read_bytes(memory, watched->identity, &identity, sizeof identity);
    if (identity.image != watched->image)
        return 0;
    if (identity.epoch != process->identity.epoch)
        forget_mappings(&process->maps, &process->identity.epoch);
    process->identity = identity;
    process->storage.parent = identity.parent;
    return 1;
}

static struct position read_position(struct target *target, const struct watched_thread *watched,
                                     const char *status) {
    struct stack_reader *reader = &target->reader;
    const struct registers registers = registers_in(status);
    struct position position = native_position(reader, &target->process, &registers);
    struct interpreter interpreter;
    read_bytes(&reader->unwinder.code, target->process.identity.interpreter, &interpreter,
               sizeof interpreter);
    const struct python_reading reading = {&interpreter, &reader->unwinder.stack,
                                           &reader->unwinder.code, registers.values[STACK_POINTER],
                                           reader->native.top};
    read_python_stack(&reading, find_thread_state(&reading, watched->pthread), &reader->python);
    position.python_frame = store_python_stack(reader);
    position.state = state_in(status);
    return position;
}

/* Returns 0 if the thread is gone. */
static int look_at(struct watcher *watcher, const struct watched_thread *watched) {
    char status[STATUS_BYTES];
    if (read_status(watched, status) <= 0)
        return 0;
    struct target *target = find_target(watcher, watched->image);
    if (target)
        target->is_alive = 1;
    const enum thread_state state = state_in(status);
    const int is_idle_worker = state == AWAITING_THREAD && watched->thread != watched->process;
    watcher->saw_running |= state == RUNNING;
    if (state == RUNNING || is_idle_worker || !is_kept(watcher->file.header, watcher->now))
        return 1;
    target = target ? target : add_target(watcher, watched);
    if (!target || !update_identity(target, watched))
        return 0;
    const struct sample sample = {read_position(target, watched, status), watcher->now,
                                  watcher->period / 1000, watched->thread};
    char afterwards[STATUS_BYTES];
    read_status(watched, afterwards);
    if (!strcmp(status, afterwards)) /* or else it woke while its stack was read */
        store_sample(&target->process.storage, &target->samples, sample);
    return 1;
}

static void look_at_all(struct watcher *watcher) {
    struct watched_thread *slots = watcher->file.header->watched;
    watcher->saw_running = 0;
    for (struct watched_thread *slot = slots; slot < slots + MOST_WATCHED; slot++) {
        uint32_t image = __atomic_load_n(&slot->image, __ATOMIC_ACQUIRE);
        const struct watched_thread watched = *slot;
        if (!image || look_at(watcher, &watched))
            continue;
        __atomic_store_n(&slot->image, 0, __ATOMIC_RELAXED);
        __atomic_store_n(&slot->thread, 0, __ATOMIC_RELEASE);
    }
    free_ended_targets(watcher);
}

/* Its length varies, so that it does not fall in step with the program. */
static struct timespec next_pause(const struct watcher *watcher, uint64_t cost, unsigned *seed) {
    const uint64_t affordable = cost * (watcher->saw_running ? PERIOD_OVER_COST : 10);
    const uint64_t mean = affordable > SHORTEST_PERIOD ? affordable : SHORTEST_PERIOD;
    const uint64_t pause = mean / 2 + rand_r(seed) % mean;
    return (struct timespec){pause / 1000000000, pause % 1000000000};
}

/* It is a step of its own, so that no descriptor is open when objblas forks. */
EXPORT struct samples_header *objblas_open_samples(const char *path) {
    struct samples_header *header = open_sample_file(path).header;
    if (header)
        madvise(header, CHUNK_BYTES, MADV_DONTFORK);
    return header;
}

/* Returns when the descriptor can be read. */
EXPORT void objblas_watch_sleepers(const char *path, struct samples_header *header, int ending) {
    struct watcher watcher = {{path, header}, .now = read_clock(CLOCK_MONOTONIC)};
    if (!watcher.file.header)
        return;
    struct pollfd awaited = {ending, POLLIN};
    unsigned seed = 0;
    uint64_t least_cost = 0;
    uint64_t last_cost = 0;
    for (;;) {
        const struct timespec pause = next_pause(&watcher, least_cost, &seed);
        if (ppoll(&awaited, 1, &pause, NULL) > 0)
            break;
        const uint64_t cpu = read_clock(CLOCK_THREAD_CPUTIME_ID);
        const uint64_t now = read_clock(CLOCK_MONOTONIC);
        watcher.period = now - watcher.now;
        watcher.now = now;
        look_at_all(&watcher);
        /* The first look at a process is slow, and says nothing of the next. */
        const uint64_t cost = read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu;
        least_cost = cost < last_cost ? cost : last_cost;
        last_cost = cost;
    }
    free_ended_targets(&watcher);
    munmap(watcher.file.header, CHUNK_BYTES);
}

/* Counts code that a Python process makes at run time, as numba and oneDNN do.

   Such code has no table of its functions, and has data among its instructions, so it is never
   rewritten. Instead it is kept from becoming executable. Entering it then faults, and the handler
   goes on in a copy, which objblas plans on request. generated.py is the other side. */
#include "counter.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MOST_GUARDED = 1 << 14, SENT_BEFORE = 1 << 18, SENT_AFTER = 1 << 20, PAGE = 4096 };
enum { POLL_NANOSECONDS = 200000, MOST_POLLS = 300000 };

static struct region { uint64_t low, high, rights; } guarded[MOST_GUARDED];
static int guarded_count;
static char lock;

/* The newest comes first, since a part of a region may be protected again. */
static const struct region *region_of(uint64_t address) {
    for (int index = guarded_count; index--;)
        if (guarded[index].low <= address && address < guarded[index].high) return guarded[index].rights & PROT_EXEC ? guarded + index : NULL;
    return NULL;
}

static void take_lock(void) {
    while (__atomic_test_and_set(&lock, __ATOMIC_ACQUIRE)) syscall(SYS_sched_yield);
}

int mprotect(void *start, size_t size, int rights) {
    const uint64_t low = (uint64_t)start, high = low + (size + PAGE - 1) / PAGE * PAGE;
    if (!is_counting || !plan->follows_generated_code || !(rights & PROT_EXEC || region_of(low)) || !dlsym(RTLD_DEFAULT, "Py_IsInitialized"))
        return syscall(SYS_mprotect, start, size, rights);
    take_lock();
    drop_generated_copies(low, high); /* other code may be coming to the same place */
    int slot = guarded_count;
    while (slot && !(guarded[slot - 1].low < high && low < guarded[slot - 1].high)) slot--;
    slot = slot && guarded[slot - 1].low == low && guarded[slot - 1].high == high ? slot - 1 : guarded_count;
    if (slot < MOST_GUARDED) {
        guarded[slot] = (struct region){low, high, rights};
        guarded_count += slot == guarded_count;
        if (rights & PROT_EXEC) rights = (rights & ~PROT_EXEC) | PROT_READ, take_over_faults();
    } else {
        report_failure("generated", 0);
    }
    __atomic_clear(&lock, __ATOMIC_RELEASE);
    return syscall(SYS_mprotect, start, size, rights);
}

static int write_to(const char *name, int flags, const void *head, size_t head_size, const void *rest, size_t rest_size) {
    const int file = open(name, flags | O_WRONLY | O_CLOEXEC, 0600);
    const int is_written = file >= 0 && write(file, head, head_size) == head_size && write(file, rest, rest_size) == rest_size;
    if (file >= 0) close(file);
    return is_written;
}

static const struct object_plan *request_copy(uint64_t address, const struct region *region) {
    static char path[sizeof folder + 32];
    const uint64_t low = address - region->low > SENT_BEFORE ? address - SENT_BEFORE : region->low;
    const uint64_t high = region->high - address > SENT_AFTER ? address + SENT_AFTER : region->high;
    const uint64_t head[] = {address, low}, process = getpid();
    snprintf(path, sizeof path, "%s/request-%lu", folder, process);
    if (!write_to(path, O_CREAT | O_TRUNC, head, sizeof head, (void *)low, high - low)) return NULL;
    snprintf(path, sizeof path, "%s/requests", folder);
    if (!write_to(path, O_NONBLOCK, &process, sizeof process, "", 0)) return NULL;
    snprintf(path, sizeof path, "%s/reply-%lu", folder, process);
    int file;
    for (int poll = 0; (file = open(path, O_RDONLY | O_CLOEXEC)) < 0 && poll < MOST_POLLS; poll++)
        nanosleep(&(struct timespec){0, POLL_NANOSECONDS}, NULL);
    struct stat reply;
    if (file < 0) return NULL;
    const void *planned = fstat(file, &reply) ? MAP_FAILED : mmap(NULL, reply.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    unlink(path);
    return planned == MAP_FAILED ? NULL : planned; /* an empty reply is a refusal, and cannot be mapped */
}

int handle_fault(uint64_t *instruction_pointer, uint64_t faulted) {
    const uint64_t address = *instruction_pointer;
    const struct region *region = faulted == address ? region_of(address) : NULL;
    if (!region) return 0;
    if ((*instruction_pointer = copy_of(address)) != address) return 1;
    const int saved = errno;
    int is_handled = 1;
    take_lock();
    if ((*instruction_pointer = uncached_copy_of(address)) == address) {
        const struct object_plan *planned = request_copy(address, region);
        if (planned && add_generated_copy(planned)) {
            *instruction_pointer = uncached_copy_of(address);
        } else { /* it runs as it is, uncounted */
            report_failure("generated", 0);
            is_handled = !syscall(SYS_mprotect, region->low, region->high - region->low, region->rights);
        }
    }
    __atomic_clear(&lock, __ATOMIC_RELEASE);
    errno = saved;
    return is_handled;
}

/* Counts code that a Python process makes at run time, as numba and oneDNN do.

   Such code has no table of its functions, and has data among its instructions, so it is never
   rewritten. Instead it is kept from becoming executable. Entering it then faults, and the handler
   goes on in instrumented code, which objblas plans on request. generated.py is the other side. */
#include "../common/interposing.h"
#include "../common/signals.h"
#include "../common/system_calls.h"
#include "../common/text.h"
#include "../common/threads.h"
#include "instrumented.h"
#include "plan.h"
#include "tallies.h"
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { MOST_REGIONS = 1 << 14, SENT_BEFORE = 1 << 18, SENT_AFTER = 1 << 20, PAGE = 4096 };
enum { POLL_NANOSECONDS = 200000, MOST_POLLS = 300000 };

static struct region {
    uint64_t low;
    uint64_t high;
    uint64_t rights; /* that the program asked for */
} regions[MOST_REGIONS];
static int region_count;
static char lock;

/* The newest comes first, since a part of a region may be protected again. */
static const struct region *executable_region_at(uint64_t address) {
    for (int index = region_count; index--;)
        if (regions[index].low <= address && address < regions[index].high)
            return regions[index].rights & PROT_EXEC ? regions + index : NULL;
    return NULL;
}

static void take_lock(void) {
    while (__atomic_test_and_set(&lock, __ATOMIC_ACQUIRE))
        KERNEL(sched_yield, 0);
}

static void release_lock(void) {
    __atomic_clear(&lock, __ATOMIC_RELEASE);
}

/* That of the newest region that it overlaps, if it is the same one; or else a new slot. */
static int slot_for(uint64_t low, uint64_t high) {
    for (int index = region_count; index--;)
        if (regions[index].low < high && low < regions[index].high)
            return regions[index].low == low && regions[index].high == high ? index : region_count;
    return region_count;
}

EXPORT int mprotect(void *start, size_t size, int rights) {
    const uint64_t low = (uint64_t)start;
    const uint64_t high = low + (size + PAGE - 1) / PAGE * PAGE;
    const int is_followed = is_counting && plan->follows_generated_code;
    const int concerns_code = rights & PROT_EXEC || executable_region_at(low);
    if (is_followed && concerns_code && dlsym(RTLD_DEFAULT, "Py_IsInitialized")) {
        take_lock();
        drop_generated_code(low, high); /* other code may be coming to the same place */
        const int slot = slot_for(low, high);
        if (slot < MOST_REGIONS) {
            regions[slot] = (struct region){low, high, rights};
            region_count += slot == region_count;
            if (rights & PROT_EXEC)
                rights = (rights & ~PROT_EXEC) | PROT_READ;
        } else {
            report_failure("generated", 0);
        }
        release_lock();
    }
    return with_errno(KERNEL(mprotect, start, size, rights));
}

/* PyTorch's quantised kernels are written into memory that is executable from the start. They never
   change. Other such code may, as a JVM's does, and so is left alone. */
EXPORT void *mmap(void *start, size_t size, int rights, int flags, int file, off_t offset) {
    void *mapped = (void *)with_errno(KERNEL(mmap, start, size, rights, flags, file, offset));
    const int is_for_code = mapped != MAP_FAILED && rights & PROT_EXEC && flags & MAP_ANONYMOUS;
    Dl_info caller;
    if (is_for_code && dladdr(__builtin_return_address(0), &caller) &&
        strstr(caller.dli_fname, "libtorch"))
        mprotect(mapped, size, rights);
    return mapped;
}

static int write_to(const char *path, int flags, const void *data, size_t size) {
    const int file = KERNEL(openat, AT_FDCWD, path, flags | O_WRONLY | O_CLOEXEC, 0600);
    const int is_written = KERNEL(write, file, data, size) == (long)size;
    KERNEL(close, file);
    return is_written;
}

/* Sends the code around an address, and waits for its plan. An empty reply is a refusal. */
static const struct object_plan *request_plan(uint64_t address, const struct region *region) {
    static char path[PATH_MAX];
    const uint64_t low = address - region->low > SENT_BEFORE ? address - SENT_BEFORE : region->low;
    const uint64_t high = region->high - address > SENT_AFTER ? address + SENT_AFTER : region->high;
    const struct code_request request = {address, low};
    const uint64_t process = KERNEL(getpid, 0);
    JOIN(path, folder, "/request-", decimal(process).digits);
    if (!write_to(path, O_CREAT | O_TRUNC, &request, sizeof request))
        return NULL;
    if (!write_to(path, O_APPEND, (const void *)low, high - low))
        return NULL;
    JOIN(path, folder, "/requests");
    if (!write_to(path, O_NONBLOCK, &process, sizeof process))
        return NULL;
    JOIN(path, folder, "/reply-", decimal(process).digits);
    const struct timespec pause = {0, POLL_NANOSECONDS};
    for (int poll = 0; KERNEL(faccessat, AT_FDCWD, path, F_OK) && poll < MOST_POLLS; poll++)
        KERNEL(nanosleep, &pause, NULL);
    const struct object_plan *planned = map_file(path);
    KERNEL(unlinkat, AT_FDCWD, path, 0);
    return planned;
}

/* Returns where to go on, or 0 if the code can run neither instrumented nor as it is. */
static uint64_t instrument(uint64_t address, const struct region *region) {
    const uint64_t found = search_instrumented_address(address);
    if (found != address) /* another thread came first */
        return found;
    const struct object_plan *planned = request_plan(address, region);
    if (planned && add_generated_code(planned))
        return search_instrumented_address(address);
    report_failure("generated", 0);
    return KERNEL(mprotect, region->low, region->high - region->low, region->rights) ? 0 : address;
}

static int on_fault(const siginfo_t *cause, ucontext_t *context) {
    if (!context || cause->si_code != SEGV_ACCERR)
        return 0;
    greg_t *next = context->uc_mcontext.gregs + REG_RIP;
    const uint64_t address = *next;
    const int is_entry = (uint64_t)cause->si_addr == address;
    const struct region *region = is_entry ? executable_region_at(address) : NULL;
    if (!region)
        return 0;
    *next = instrumented_address(address);
    if ((uint64_t)*next != address)
        return 1;
    take_lock();
    const uint64_t target = instrument(address, region);
    release_lock();
    if (target)
        *next = target;
    return target != 0;
}

__attribute__((constructor)) static void start_following(void) {
    start_library();
    if (is_counting && plan->follows_generated_code)
        reserve_signal(SIGSEGV, on_fault, SA_NODEFER);
}

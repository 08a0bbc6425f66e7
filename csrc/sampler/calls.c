/* Each entry of the function gets a breakpoint. At a hit, the original byte is put back for one
   step of the CPU. After the last wanted call, the code is left as it was, and costs nothing. */
#include "calls.h"
#ifdef __x86_64__
#include "../common/interposing.h"
#include "../common/signals.h"
#include "../common/system_calls.h"
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { MOST_ENTRIES = 64, INT3 = 0xCC, SINGLE_STEP = 0x100, PAGE = 4096 };

static struct samples_header *header;
static void (*stop_sampling)(void);
static uint64_t wanted_calls;
static uint64_t begun_calls;
static long calling_thread;
static int entry_count;
static volatile uint8_t *entries[MOST_ENTRIES];
static uint8_t originals[MOST_ENTRIES];
static THREAD_LOCAL int is_stepping;

static void set_breakpoints(int are_set) {
    for (int index = 0; index < entry_count; index++)
        *entries[index] = are_set ? INT3 : originals[index];
}

static int is_entry(uint64_t address) {
    for (int index = 0; index < entry_count; index++)
        if ((uint64_t)entries[index] == address)
            return 1;
    return 0;
}

/* While one thread steps over a breakpoint, another could pass it uncounted. */
static void note_thread(void) {
    const long thread = KERNEL(gettid, 0);
    const long earlier = __atomic_exchange_n(&calling_thread, thread, __ATOMIC_RELAXED);
    if (earlier && earlier != thread)
        header->has_several_callers = 1;
}

static int on_trap(const siginfo_t *cause, ucontext_t *context) {
    if (!context)
        return 0;
    greg_t *registers = context->uc_mcontext.gregs;
    if (is_stepping && cause->si_code == TRAP_TRACE) {
        is_stepping = 0;
        registers[REG_EFL] &= ~SINGLE_STEP;
        set_breakpoints(begun_calls <= wanted_calls);
        return 1;
    }
    if (cause->si_code != SI_KERNEL || !is_entry(registers[REG_RIP] - 1))
        return 0;
    registers[REG_RIP]--;
    set_breakpoints(0);
    note_thread();
    const uint64_t call = __atomic_add_fetch(&begun_calls, 1, __ATOMIC_RELAXED);
    if (call == wanted_calls + 1)
        stop_sampling();
    if (call > wanted_calls)
        return 1;
    if (call > header->calls)
        header->calls = call;
    is_stepping = 1;
    registers[REG_EFL] |= SINGLE_STEP;
    return 1;
}

static void add_entries(uint64_t bias, const char *addresses) {
    for (char *end; *addresses && entry_count < MOST_ENTRIES; addresses = end) {
        const uint64_t address = bias + strtoull(addresses, &end, 16);
        if (KERNEL(mprotect, address / PAGE * PAGE, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC))
            return;
        entries[entry_count] = (uint8_t *)address;
        originals[entry_count++] = *(uint8_t *)address;
    }
}

static int look_at_object(struct dl_phdr_info *object, size_t size, void *wanted_file) {
    const struct stat *wanted = wanted_file;
    struct stat file;
    if (KERNEL(newfstatat, AT_FDCWD, *object->dlpi_name ? object->dlpi_name : "/proc/self/exe",
               &file, 0))
        return 0;
    if (file.st_ino != wanted->st_ino || file.st_dev != wanted->st_dev)
        return 0;
    add_entries(object->dlpi_addr, getenv("OBJBLAS_CALLS_AT"));
    return 1;
}

void start_counting_calls(struct samples_header *samples, void (*stop)(void)) {
    const char *calls = getenv("OBJBLAS_CALLS");
    struct stat file;
    if (!calls || KERNEL(newfstatat, AT_FDCWD, getenv("OBJBLAS_CALLS_FILE"), &file, 0))
        return;
    header = samples;
    stop_sampling = stop;
    wanted_calls = strtoull(calls, NULL, 10);
    dl_iterate_phdr(look_at_object, &file);
    if (entry_count)
        reserve_signal(SIGTRAP, on_trap, 0);
    set_breakpoints(1);
}
#else
void start_counting_calls(struct samples_header *samples, void (*stop)(void)) {
}
#endif

/* Lists every function that runs, however briefly, in a copy of the process that is thrown away.

   All code is made non-executable. When a page faults, each function that starts in it gets an int3,
   which is taken out again when it is hit. So the cost is that of the code that runs. */
#define _GNU_SOURCE
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { PAGE = 4096, INT3 = 0xCC, MOST_SEGMENTS = 4096, MOST_FOUND = 1 << 18 };
static const uint32_t USUAL_FRAME_INDEX = 0x3B031B01; /* as in binary/elf.py */

static struct segment {
    uint64_t low, high;
    const int32_t *index; /* of the unwinding table: a head of three words, then each start and its entry */
    uint8_t *first_bytes, *is_open; /* of each function, and for each page */
} segments[MOST_SEGMENTS];
static int segment_count;
static char lock;

uint64_t objblas_found[MOST_FOUND], objblas_found_count;

static uint64_t start_of(const struct segment *segment, int64_t function) { return (uint64_t)segment->index + segment->index[3 + 2 * function]; }

static int64_t first_function_from(const struct segment *segment, uint64_t address) {
    int64_t low = 0, high = segment->index[2];
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (start_of(segment, middle) < address) low = middle + 1; else high = middle;
    }
    return low;
}

static void open_page(struct segment *segment, uint64_t page) {
    if (segment->is_open[(page - segment->low) / PAGE]) return;
    segment->is_open[(page - segment->low) / PAGE] = 1;
    syscall(SYS_mprotect, page, PAGE, PROT_READ | PROT_WRITE);
    for (int64_t each = first_function_from(segment, page); each < segment->index[2] && start_of(segment, each) < page + PAGE; each++) {
        segment->first_bytes[each] = *(uint8_t *)start_of(segment, each);
        *(uint8_t *)start_of(segment, each) = INT3;
    }
    syscall(SYS_mprotect, page, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
}

static void on_signal(int number, siginfo_t *cause, void *context) {
    greg_t *next = ((ucontext_t *)context)->uc_mcontext.gregs + REG_RIP;
    const uint64_t address = number == SIGTRAP ? --*next : (uint64_t)cause->si_addr;
    struct segment *segment = segments;
    while (segment < segments + segment_count && !(segment->low <= address && address < segment->high)) segment++;
    if (segment == segments + segment_count) { /* a true fault */
        signal(number, SIG_DFL);
        return;
    }
    while (__atomic_test_and_set(&lock, __ATOMIC_ACQUIRE)) {}
    if (number == SIGSEGV) {
        open_page(segment, address / PAGE * PAGE);
    } else {
        const int64_t function = first_function_from(segment, address);
        if (function == segment->index[2] || start_of(segment, function) != address) signal(number, SIG_DFL);
        else *(uint8_t *)address = segment->first_bytes[function];
    }
    if (objblas_found_count < MOST_FOUND) objblas_found[objblas_found_count++] = *next;
    __atomic_clear(&lock, __ATOMIC_RELEASE);
}

/* The handler itself needs this library, the loader and libc. */
static int add_object(struct dl_phdr_info *object, size_t size, void *unused) {
    static const char *const spared[] = {"/function_finder.so", "/ld-", "/libc.so", "/libc-2.", "/libpthread", "vdso"};
    const ElfW(Phdr) *const end = object->dlpi_phdr + object->dlpi_phnum;
    const int32_t *index = NULL;
    for (size_t name = 0; name < sizeof spared / sizeof *spared; name++)
        if (strstr(object->dlpi_name, spared[name])) return 0;
    for (const ElfW(Phdr) *each = object->dlpi_phdr; each < end; each++)
        if (each->p_type == PT_GNU_EH_FRAME) index = (const void *)(object->dlpi_addr + each->p_vaddr);
    for (const ElfW(Phdr) *each = object->dlpi_phdr; each < end && index && *index == USUAL_FRAME_INDEX; each++) {
        if (each->p_type != PT_LOAD || each->p_flags != (PF_R | PF_X) || segment_count == MOST_SEGMENTS) continue;
        const uint64_t start = object->dlpi_addr + each->p_vaddr, low = start / PAGE * PAGE, high = (start + each->p_memsz + PAGE - 1) / PAGE * PAGE;
        uint8_t *room = mmap(NULL, index[2] + (high - low) / PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (room != MAP_FAILED) segments[segment_count++] = (struct segment){low, high, index, room, room + index[2]};
    }
    return 0;
}

void objblas_start_finding(void) {
    const struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    dl_iterate_phdr(add_object, NULL);
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGTRAP, &action, NULL);
    for (int each = 0; each < segment_count; each++) syscall(SYS_mprotect, segments[each].low, segments[each].high - segments[each].low, PROT_READ);
}

#include "maps.h"
#include "../common/system_calls.h"
#include "../common/text.h"
#include <fcntl.h>

struct mapping *mapping_of(struct maps *maps, uint64_t address) {
    for (int index = __atomic_load_n(&maps->count, __ATOMIC_ACQUIRE); index--;)
        if (maps->mappings[index].low <= address && address < maps->mappings[index].high)
            return maps->mappings + index;
    return NULL;
}

void forget_mappings(struct maps *maps, uint32_t *epoch) {
    while (__atomic_test_and_set(&maps->is_reading, __ATOMIC_ACQUIRE))
        KERNEL(sched_yield, 0);
    maps->count = 0;
    ++*epoch;
    __atomic_clear(&maps->is_reading, __ATOMIC_RELEASE);
}

struct maps_line {
    uint64_t low;
    uint64_t high;
    uint64_t offset;
    uint64_t inode; /* its decimal digits, read as hexadecimal ones */
    int is_executable;
};

static struct maps_line parse_line(const char *text) {
    struct maps_line line;
    line.low = take_hexadecimal(&text);
    line.high = take_hexadecimal(&text);
    line.is_executable = text[2] == 'x';
    text += sizeof "rwxp";
    line.offset = take_hexadecimal(&text);
    text = strchr(text, ' ') + 1; /* past the device */
    line.inode = take_hexadecimal(&text);
    return line;
}

/* A file's mappings follow each other, and the first holds its ELF header. The vDSO has no inode.
 */
static uint64_t elf_header_of(struct maps *maps, struct maps_line line) {
    if (!line.inode)
        return line.low;
    if (line.inode != maps->last_inode) {
        maps->last_inode = line.inode;
        maps->last_elf_header = line.offset ? 0 : line.low;
    }
    return maps->last_elf_header;
}

/* `maps->entry` has room for the epoch, and then the line. */
static void note_mapping(struct maps *maps, struct storage *storage, uint32_t epoch, size_t length,
                         uint64_t wanted) {
    const struct maps_line line = parse_line(maps->entry + EPOCH_DIGITS + 1);
    const uint64_t elf_header = elf_header_of(maps, line);
    if (!line.is_executable || maps->count == MOST_MAPPINGS)
        return;
    const int has_grown = line.low <= wanted && wanted < line.high && !mapping_of(maps, wanted);
    if (mapping_of(maps, line.low) && !has_grown)
        return;
    for (int digit = 0; digit < EPOCH_DIGITS; digit++)
        maps->entry[digit] = "0123456789abcdef"[epoch >> (28 - 4 * digit) & 15];
    maps->entry[EPOCH_DIGITS] = ' ';
    store(storage, &maps->chunk, MAPS_CHUNK, maps->entry, length);
    maps->mappings[maps->count] = (struct mapping){line.low, line.high, elf_header};
    __atomic_add_fetch(&maps->count, 1, __ATOMIC_RELEASE);
}

void read_maps(struct maps *maps, struct storage *storage, const uint32_t *epoch, uint64_t wanted) {
    if (__atomic_test_and_set(&maps->is_reading, __ATOMIC_ACQUIRE))
        return;
    /* In a container, /proc may know this process by another number. */
    const int is_own = storage->process == KERNEL(getpid, 0);
    JOIN(maps->block, "/proc/", is_own ? "self" : decimal(storage->process).digits, "/maps");
    const int file = KERNEL(openat, AT_FDCWD, maps->block, O_RDONLY | O_CLOEXEC);
    size_t length = EPOCH_DIGITS + 1;
    maps->last_inode = 0;
    for (long got; (got = KERNEL(read, file, maps->block, sizeof maps->block)) > 0;) {
        for (long index = 0; index < got; index++) {
            if (length < sizeof maps->entry - 1)
                maps->entry[length++] = maps->block[index];
            if (maps->block[index] != '\n')
                continue;
            maps->entry[length] = 0;
            note_mapping(maps, storage, *epoch, length, wanted);
            length = EPOCH_DIGITS + 1;
        }
    }
    KERNEL(close, file);
    __atomic_clear(&maps->is_reading, __ATOMIC_RELEASE);
}

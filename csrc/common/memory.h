/* Reads memory that may be unmapped, or another process's. The kernel does the reading, a page at a
   time, so a bad address is only a failure. All is safe in a signal handler. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { READER_BYTES = 4096 };

struct reader {
    uint32_t process;
    uint32_t has_page;
    uint64_t page;
    uint8_t bytes[READER_BYTES];
};

/* Forgets the page that it holds, which may have changed. */
static inline void start_reading(struct reader *reader, uint32_t process) {
    reader->process = process;
    reader->has_page = 0;
}

/* Returns whether all could be read. The rest are zeros. */
int read_bytes(struct reader *reader, uint64_t address, void *bytes, size_t count);

/* Without a reader, it reads this process's memory directly. What cannot be read is 0. */
static inline uint64_t read_word(struct reader *reader, uint64_t address) {
    uint64_t word;
    if (!reader)
        return *(const volatile uint64_t *)address;
    read_bytes(reader, address, &word, sizeof word);
    return word;
}

#include "memory.h"
#include "system_calls.h"
#include <string.h>
#include <sys/uio.h>

static int load_page(struct reader *reader, uint64_t page) {
    if (reader->has_page && reader->page == page)
        return 1;
    const struct iovec ours = {reader->bytes, READER_BYTES};
    const struct iovec theirs = {(void *)page, READER_BYTES};
    const long got = KERNEL(process_vm_readv, reader->process, &ours, 1, &theirs, 1, 0);
    reader->page = page;
    reader->has_page = got == READER_BYTES;
    return reader->has_page;
}

int read_bytes(struct reader *reader, uint64_t address, void *bytes, size_t count) {
    uint8_t *next = bytes;
    while (count) {
        const size_t offset = address % READER_BYTES;
        const size_t piece = count < READER_BYTES - offset ? count : READER_BYTES - offset;
        if (!load_page(reader, address - offset)) {
            memset(next, 0, count);
            return 0;
        }
        memcpy(next, reader->bytes + offset, piece);
        next += piece;
        address += piece;
        count -= piece;
    }
    return 1;
}

#include "storage.h"
#include "../common/chunks.h"
#include "../common/system_calls.h"
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct sample_file open_sample_file(const char *path) {
    if (KERNEL(faccessat, AT_FDCWD, path, W_OK))
        return (struct sample_file){0};
    return (struct sample_file){path, map_chunk(path, 0, CHUNK_BYTES, NULL)};
}

void start_storage(struct storage *storage, struct sample_file file, uint32_t process,
                   uint32_t parent) {
    memset(storage->spare, 0, sizeof storage->spare); /* after a fork, they are the parent's */
    storage->file = file;
    storage->image = __atomic_add_fetch(&file.header->processes, 1, __ATOMIC_RELAXED);
    storage->process = process;
    storage->parent = parent;
}

void give_back(struct storage *storage, struct chunk_header *chunk) {
    for (int index = 0; chunk && index < SPARE_CHUNKS; index++)
        chunk = __atomic_exchange_n(&storage->spare[chunk->kind][index], chunk, __ATOMIC_ACQ_REL);
    if (chunk)
        KERNEL(munmap, chunk, CHUNK_BYTES);
}

static struct chunk_header *take_spare(struct storage *storage, enum chunk_kind kind) {
    struct chunk_header *chunk = NULL;
    for (int index = 0; !chunk && index < SPARE_CHUNKS; index++)
        chunk = __atomic_exchange_n(&storage->spare[kind][index], NULL, __ATOMIC_ACQ_REL);
    return chunk;
}

static struct chunk_header *new_chunk(const struct storage *storage, struct chunk_header *previous,
                                      enum chunk_kind kind) {
    struct samples_header *header = storage->file.header;
    /* Once the disk is full, the program's own files should have whatever becomes free. */
    if (__atomic_load_n(&header->lost, __ATOMIC_RELAXED))
        return NULL;
    const uint64_t offset = CHUNK_BYTES * __atomic_add_fetch(&header->chunks, 1, __ATOMIC_RELAXED);
    struct chunk_header *chunk = map_chunk(storage->file.path, offset, CHUNK_BYTES, previous);
    if (chunk)
        *chunk = (struct chunk_header){kind, 0, storage->image, storage->process, storage->parent};
    return chunk;
}

void store(struct storage *storage, struct chunk_header **chunk, enum chunk_kind kind,
           const void *entry, size_t size) {
    if (!*chunk)
        *chunk = take_spare(storage, kind);
    if (!*chunk || sizeof **chunk + (*chunk)->used + size > CHUNK_BYTES) {
        struct chunk_header *fresh = new_chunk(storage, *chunk, kind);
        if (!fresh) {
            __atomic_add_fetch(&storage->file.header->lost, 1, __ATOMIC_RELAXED);
            return;
        }
        *chunk = fresh;
    }
    memcpy((char *)(*chunk + 1) + (*chunk)->used, entry, size);
    __atomic_store_n(&(*chunk)->used, (*chunk)->used + size, __ATOMIC_RELEASE);
}

uint64_t store_sample(struct storage *storage, struct chunk_header **chunk, struct sample sample) {
    store(storage, chunk, SAMPLE_CHUNK, &sample, sizeof sample);
    return __atomic_add_fetch(&storage->file.header->samples, 1, __ATOMIC_RELAXED);
}

/* A long run is thinned by whole windows of time, the same for every thread, so what ran side by
   side still shows. Each level of thinning keeps one window of each two that the last one kept. The
   choice is pseudo-random, so that it does not fall in step with the program. record/thinning.py
   makes the same choices, and applies the last level to the whole run. */
int is_kept(const struct samples_header *header, uint64_t nanoseconds) {
    const uint64_t stored = __atomic_load_n(&header->samples, __ATOMIC_RELAXED);
    const uint64_t halves = stored / (header->most_samples / 2);
    uint64_t window = nanoseconds >> WINDOW_BITS;
    for (uint64_t level = 1; level < halves; level++) {
        const uint64_t pair = window >> 1;
        const uint64_t mixed = (pair + (level << 48)) * 0x9E3779B97F4A7C15;
        if ((window & 1) != (mixed ^ mixed >> 32) * 0xBF58476D1CE4E5B9 >> 63)
            return 0;
        window = pair;
    }
    return 1;
}

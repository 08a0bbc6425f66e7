/* Writes to the run's file of samples. A thread holds one small chunk of it at a time, so the
   program's address space does not grow. All is safe in a signal handler. */
#pragma once
#include "layout.h"
#include <stddef.h>

enum { SPARE_CHUNKS = 64 };

struct sample_file {
    const char *path;
    struct samples_header *header;
};

/* For the entries about one process. */
struct storage {
    struct sample_file file;
    uint32_t image;
    uint32_t process;
    uint32_t parent;
    struct chunk_header *spare[CHUNK_KINDS][SPARE_CHUNKS];
};

/* Its header is NULL if there is no such file. `path` must stay as it is. */
struct sample_file open_sample_file(const char *path);

void start_storage(struct storage *storage, struct sample_file file, uint32_t process,
                   uint32_t parent);

/* Adds an entry to `*chunk`, which it replaces first if that is full or NULL. */
void store(struct storage *storage, struct chunk_header **chunk, enum chunk_kind kind,
           const void *entry, size_t size);

/* A chunk of a thread that ends, which a later thread can fill. */
void give_back(struct storage *storage, struct chunk_header *chunk);

/* Whether thinning keeps the samples that are taken at this time. */
int is_kept(const struct samples_header *header, uint64_t nanoseconds);

/* Returns the sample's number in the run, from 1. */
uint64_t store_sample(struct storage *storage, struct chunk_header **chunk, struct sample sample);

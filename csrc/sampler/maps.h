/* A process's executable mappings. The unwinder needs them, and the reader names addresses by them.
 */
#pragma once
#include "storage.h"

enum { MOST_MAPPINGS = 2048, EPOCH_DIGITS = 8 };

struct mapping {
    uint64_t low;
    uint64_t high;
    uint64_t elf_header; /* where its file's start is mapped, or 0 */
    uint64_t frame_index;
    int has_looked_for_index;
};

struct maps {
    struct mapping mappings[MOST_MAPPINGS];
    int count;
    char is_reading;
    struct chunk_header *chunk; /* the lines of /proc/PID/maps, each after its epoch */
    /* The rest are for reading those, since a signal handler may have little stack. */
    uint64_t last_inode;
    uint64_t last_elf_header;
    char block[4096];
    char entry[4400];
};

/* NULL for an address that is in none of those known so far. */
struct mapping *mapping_of(struct maps *maps, uint64_t address);

/* A library may be loaded at any time, so this is called for an address that is in none. */
void read_maps(struct maps *maps, struct storage *storage, const uint32_t *epoch, uint64_t wanted);

/* Raises the epoch too. It is for when a library is closed, and another may come to its address. */
void forget_mappings(struct maps *maps, uint32_t *epoch);

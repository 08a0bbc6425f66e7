/* What a run did to its files, in order. launch/files/journal.py reads it. */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

enum entry_kind {
    ABSENT = 1, /* nothing was at `path`, and something may now be made there */
    PRESENT,    /* it had this status, and may now change; `data` is a symbolic link's target */
    MOVED,      /* `path` was renamed to `data` */
    SWAPPED,    /* `path` and `data` changed places */
    KEPT,       /* the inode's contents are `data`, or else a file in copies/ */
    WRITTEN,    /* the inode changed in a way that spares all that the program has read of it */
    EMPTIED,    /* the inode lost its contents, which the program had not read */
    COPIED,     /* a private run had to copy the real file at `path` */
};

enum { MOST_ENTRY_DATA = 16384 };

/* No entry crosses the end of a window, and a kind of 0 means that the rest of one is unused. */
enum { JOURNAL_WINDOW = 1 << 17 };

/* Its path and its data follow, and then padding to a multiple of 8 bytes. */
struct journal_entry {
    uint32_t kind;
    uint16_t mode;
    uint16_t has_other_names;
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    uint64_t modified; /* in nanoseconds */
    uint32_t path_bytes;
    uint32_t data_bytes;
};

/* `status` may be NULL. If there is no room, the run is refused. */
void add_to_journal(enum entry_kind kind, const struct stat *status, const char *path,
                    const void *data, size_t size);

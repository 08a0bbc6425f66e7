#include "journal.h"
#include "../common/chunks.h"
#include "../common/text.h"
#include "state.h"

static char *window;
static uint64_t window_offset;

static void *claim(size_t size) {
    uint64_t offset = shared->journal_size;
    if (offset % JOURNAL_WINDOW + size > JOURNAL_WINDOW)
        offset += JOURNAL_WINDOW - offset % JOURNAL_WINDOW;
    const uint64_t start = offset - offset % JOURNAL_WINDOW;
    if (!window || window_offset != start) {
        char path[FOLDER_MAX + 16];
        JOIN(path, run_folder, "/journal");
        char *mapped = map_chunk(path, start, JOURNAL_WINDOW, window);
        if (!mapped)
            return NULL;
        window = mapped;
        window_offset = start;
    }
    shared->journal_size = offset + size;
    return window + offset % JOURNAL_WINDOW;
}

void add_to_journal(enum entry_kind kind, const struct stat *status, const char *path,
                    const void *data, size_t size) {
    static const struct stat nothing;
    status = status ? status : &nothing;
    const struct journal_entry head = {
        .kind = kind,
        .mode = status->st_mode,
        .has_other_names = status->st_nlink > 1,
        .device = status->st_dev,
        .inode = status->st_ino,
        .size = status->st_size,
        .modified = status->st_mtim.tv_sec * 1000000000ull + status->st_mtim.tv_nsec,
        .path_bytes = strlen(path),
        .data_bytes = size,
    };
    lock_files();
    struct journal_entry *entry = claim((sizeof head + head.path_bytes + size + 7) / 8 * 8);
    if (entry) {
        *entry = head;
        memcpy(mempcpy(entry + 1, path, head.path_bytes), data, size);
    } else {
        refuse("room", "the list of its files");
    }
    unlock_files();
}

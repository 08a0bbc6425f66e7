/* Each page has a cell for each piece of it. The pieces start as large as the first access allows,
   and are split when a smaller one comes. These pages are small, since a walk down a column uses
   little of each. */
#include "shadow.h"
#include "../../common/system_calls.h"
#include "nest.h"
#include <sys/mman.h>
#include <sys/resource.h>

enum { PAGE_BITS = 8, TABLE_BITS = 19, MOST_CELLS = 1 << 22, WIDEST_CELL_BITS = 5 };
enum { PARTS_OF_A_LIMIT = 16 }; /* on address space, of which the program keeps all but one */

/* A read is exposed at a level if that iteration had not written the cell before. Other reads are
   of scratch, and bind no later write. Each mask has a bit for each level. */
struct cell {
    uint32_t write_time;
    uint32_t read_time;
    uint16_t writer;
    uint16_t reader;
    uint16_t inner_iteration; /* of the write */
    uint8_t exposed_then;     /* in the iteration of read_time */
    uint8_t exposed_earlier;
};

struct page {
    uint64_t number;
    uint32_t first_cell;
    uint16_t cell_bits;
    uint16_t generation;
};

static struct page *pages;
static struct cell *cells;
static uint32_t used_cells;
static uint32_t used_pages;
static uint16_t generation;

int prepare_shadow(void) {
    if (pages)
        return 1;
    const long size = (sizeof *pages << TABLE_BITS) + sizeof *cells * MOST_CELLS;
    struct rlimit limit = {RLIM_INFINITY};
    KERNEL(prlimit64, 0, RLIMIT_AS, 0, &limit);
    if (limit.rlim_cur / PARTS_OF_A_LIMIT < (rlim_t)size)
        return 0;
    const long address = KERNEL(mmap, 0, size, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address < 0)
        return 0;
    KERNEL(madvise, address, size, MADV_HUGEPAGE);
    pages = (struct page *)address;
    cells = (struct cell *)(pages + (1 << TABLE_BITS));
    return 1;
}

/* A cell that is used again keeps its times, which are from before the window and so mean nothing.
 */
void clear_shadow(void) {
    generation++;
    used_cells = 0;
    used_pages = 0;
}

static int give_cells(struct page *page, int cell_bits, int has_cells) {
    const uint32_t count = 1 << (PAGE_BITS - cell_bits);
    if (used_cells + count > MOST_CELLS)
        return 0;
    for (uint32_t index = 0; has_cells && index < count; index++)
        cells[used_cells + index] =
            cells[page->first_cell + (index >> (page->cell_bits - cell_bits))];
    page->first_cell = used_cells;
    page->cell_bits = cell_bits;
    used_cells += count;
    return 1;
}

static struct page *page_for(uint64_t number, int cell_bits) {
    uint64_t slot = number * 0x9E3779B97F4A7C15 >> (64 - TABLE_BITS);
    while (pages[slot].generation == generation && pages[slot].number != number)
        slot = (slot + 1) % (1 << TABLE_BITS);
    struct page *page = pages + slot;
    if (page->generation == generation)
        return page->cell_bits <= cell_bits || give_cells(page, cell_bits, 1) ? page : 0;
    if (++used_pages > 1 << (TABLE_BITS - 1) || !give_cells(page, cell_bits, 0))
        return 0;
    page->number = number;
    page->generation = generation;
    return page;
}

/* If the table is full, that loop has plenty of dependences already. */
static struct dependence *count_dependence(struct dependence *table, enum dependence_kind kind,
                                           int level, uint16_t earlier, uint16_t later) {
    const uint16_t loop = nest.levels[level].loop;
    const uint32_t hash = ((earlier * 31u + later) * 31u + loop) * 4 + kind;
    uint32_t slot = hash * 0x9E3779B1u >> 16;
    for (int probe = 0; probe < 64; probe++, slot++) {
        struct dependence *found = table + slot % DEPENDENCE_SLOTS;
        if (!found->kind)
            *found = (struct dependence){kind, loop, earlier, later};
        if (found->kind == kind && found->loop == loop && found->earlier == earlier &&
            found->later == later) {
            found->count++;
            return found;
        }
    }
    return 0;
}

static uint16_t inner_iteration(void) {
    return nest.levels[nest.depth - 1].iterations;
}

/* Returns the levels at which this iteration has not written the cell. */
static unsigned follow_write(struct dependence *table, const struct cell *cell,
                             enum dependence_kind kind, uint16_t number, int *is_lost) {
    const int level = level_at(cell->write_time);
    if (!has_repeated(level, cell->write_time))
        return ~0u << (level + 1);
    struct dependence *found = count_dependence(table, kind, level, cell->writer, number);
    *is_lost |= !found;
    if (found) {
        found->adjacent += cell->write_time >= nest.levels[level].previous_start;
        found->misplaced += cell->inner_iteration != inner_iteration();
    }
    return ~0u << level;
}

/* Brings its masks from the time of its last read to the present. */
static void age_reads(struct cell *cell) {
    const int level = level_at(cell->read_time);
    const unsigned still_running = (1u << (level + 1)) - 1;
    const unsigned repeated = has_repeated(level, cell->read_time) ? 1u << level : 0;
    cell->exposed_earlier =
        (cell->exposed_earlier | (cell->exposed_then & repeated)) & still_running;
    cell->exposed_then &= still_running & ~repeated;
}

static int use_cell(struct dependence *table, struct cell *cell, const struct traced_access *access,
                    uint16_t number) {
    int is_lost = 0;
    age_reads(cell);
    if (access->reads) {
        const unsigned exposed = follow_write(table, cell, READ_AFTER_WRITE, number, &is_lost);
        if (!cell->exposed_earlier) /* or else the reader that binds a write is kept */
            cell->reader = number;
        cell->exposed_then |= exposed & ~nest.partial & ((1u << nest.depth) - 1);
        cell->read_time = nest.time;
    }
    if (!access->writes)
        return !is_lost;
    follow_write(table, cell, WRITE_AFTER_WRITE, number, &is_lost);
    for (unsigned levels = cell->exposed_earlier; levels; levels &= levels - 1)
        is_lost |=
            !count_dependence(table, WRITE_AFTER_READ, __builtin_ctz(levels), cell->reader, number);
    *cell = (struct cell){nest.time, 0, number, 0, inner_iteration()};
    return !is_lost;
}

int note_use(struct dependence *found, const struct traced_access *access, uint16_t number,
             uint64_t address) {
    const int cell_bits = __builtin_ctzl(address | access->size | 1 << WIDEST_CELL_BITS);
    const uint64_t end = address + access->size;
    while (address < end) {
        const struct page *page = page_for(address >> PAGE_BITS, cell_bits);
        if (!page)
            return 0;
        const uint64_t page_end = (page->number + 1) << PAGE_BITS;
        struct cell *cell =
            cells + page->first_cell + (address % (1 << PAGE_BITS) >> page->cell_bits);
        for (; address < end && address < page_end; address += 1 << page->cell_bits)
            if (!use_cell(found, cell++, access, number))
                return 0;
    }
    return 1;
}

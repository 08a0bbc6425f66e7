#include "strides.h"
#include "nest.h"

enum { LINE_BITS = 6, PAGE_BITS = 12 };
enum { TLB_SETS = 512, TLB_WAYS = 4 }; /* about the second level of recent x86-64 cores */

enum { RECENT_BITS = 8, PREFETCHED_LINES = 2 };

static uint64_t recent_lines[1 << RECENT_BITS];
static uint64_t tlb[TLB_SETS][TLB_WAYS]; /* the most recent first */

static int misses_tlb(uint64_t page) {
    uint64_t *set = tlb[page % TLB_SETS];
    uint64_t moved = page;
    for (int way = 0; way < TLB_WAYS; way++) {
        const uint64_t held = set[way];
        set[way] = moved;
        if (held == page)
            return 0;
        moved = held;
    }
    return 1;
}

static int is_recent(uint64_t line) {
    return recent_lines[line * 0x9E3779B97F4A7C15 >> (64 - RECENT_BITS)] == line;
}

/* A prefetcher follows a stream of lines, whichever instructions use them. */
static void note_line(struct traced_access *access, uint64_t line) {
    if (is_recent(line))
        return;
    access->fresh_lines++;
    int has_neighbour = 0;
    for (int distance = 1; distance <= PREFETCHED_LINES; distance++)
        has_neighbour |= is_recent(line - distance) || is_recent(line + distance);
    access->lone_lines += !has_neighbour;
    recent_lines[line * 0x9E3779B97F4A7C15 >> (64 - RECENT_BITS)] = line;
}

static void note_step(struct steps *steps, uint64_t address, uint64_t last_address) {
    const uint64_t step = address - steps->first_address;
    if (!steps->first_address) {
        steps->first_address = address;
        return;
    }
    steps->repeats += steps->count++ && step == steps->previous;
    steps->previous = step;
    if (!steps->votes)
        steps->usual = step;
    steps->votes += step == steps->usual ? 1 : -1;
    if (steps->last_address)
        steps->last_step = last_address - steps->last_address;
    steps->last_address = last_address;
    steps->first_address = address;
}

/* An access in a function that several loops call has the steps of the first of them. */
static void note_steps(struct traced_access *access, uint64_t address) {
    const int level = level_at(access->time);
    for (int outward = 0; outward < STEP_LEVELS && outward < nest.depth; outward++) {
        const int own = nest.depth - 1 - outward;
        struct steps *steps = access->steps + outward;
        steps->loop = steps->loop ? steps->loop : nest.levels[own].loop;
        if (own < level || steps->loop != nest.levels[own].loop)
            return;
        if (own > level) {
            /* A window that opens in the middle of an iteration has missed its first address. */
            steps->first_address = nest.partial >> own & 1 ? 0 : address;
            steps->last_address = 0;
        } else if (has_repeated(level, access->time)) {
            note_step(steps, address, access->address);
        }
    }
}

void note_address(struct traced_access *access, uint64_t address) {
    const uint64_t step = address - access->address;
    const uint64_t lines = (address >> LINE_BITS) - (access->address >> LINE_BITS);
    if (!access->count++)
        access->first_address = address;
    access->straddles += address % (1 << LINE_BITS) + access->size > 1 << LINE_BITS;
    access->jumps += lines + 2 > 4 && step != access->step;
    access->rises += (int64_t)step > 0;
    if ((address ^ access->address) >> PAGE_BITS)
        access->tlb_misses += misses_tlb(address >> PAGE_BITS);
    if (lines)
        note_line(access, address >> LINE_BITS);
    note_steps(access, address);
    access->address = address;
    access->step = step;
    access->time = nest.time;
}

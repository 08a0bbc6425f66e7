/* The cache model: private L1 and L2, and an L3 that all threads share. Each is set-associative,
   evicts the least recently used line, allocates on a write and writes back.

   Only one class of lines in 64 is simulated. A class has its own sets in every cache, so it is a
   fair sample. But a stride such as 4096 bytes may never meet it. So a few scout lines of the other
   classes are watched too, and a stream that meets only those adopts their class, for as long as it
   goes on using it.

   Nothing here locks: a signal handler may enter at any time. A race on L3 can lose a line. */
#include "counter.h"
#include <sys/mman.h>

/* An entry holds a line's page, and if the line is dirty, its writer: the context and the stream to
   charge for writing it back. Pages that lie a multiple of 8 TiB apart are taken for one. */
enum { WRITER_BITS = CONTEXT_BITS + PLACE_BITS, SCOUTS_TO_ADOPT = 12, MOST_STRANGERS = 2000 };
static const uint64_t WRITER_MASK = (1ull << WRITER_BITS) - 1, PAGES = 1ull << 31;
enum { L1, L2, L3, DRAM };

static uint64_t *shared_lines;

static uint64_t *lines_for(int level) {
    const uint64_t bytes = 8 * CLASSES * plan->caches[level].sets * plan->caches[level].ways;
    void *lines = mmap(0, bytes + 8, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (lines == MAP_FAILED) return 0;
    madvise(lines, bytes, MADV_NOHUGEPAGE); /* most classes are never touched */
    return lines;
}

void prepare_shared_cache(void) { shared_lines = lines_for(L3); }

void prepare_filter(struct thread *own) {
    for (int line = SAMPLED_CLASS; line < FILTER_LINES; line += CLASSES)
        own->filter[line] = SIMULATED, own->filter[line - 1] = BEFORE_SIMULATED;
    /* One scout in every fourth page, which comes round to each class once. */
    for (int page = 0; page < FILTER_LINES / CLASSES; page += 4) own->filter[page * CLASSES + page / 4 * 27 % CLASSES] |= SCOUT;
}

int prepare_private_caches(struct thread *own) {
    prepare_filter(own);
    return shared_lines && (own->l1 = lines_for(L1)) && (own->l2 = lines_for(L2));
}

static inline struct stream *stream_at(struct thread *own, uint64_t place) { return (struct stream *)(own->tallies + place); }

static inline void charge(struct thread *own, uint64_t who, int level, int is_write_back) {
    const uint64_t place = who % (1 << PLACE_BITS);
    struct stream *stream = stream_at(who - place == own->writer_base ? own : tallies_in(own, who >> PLACE_BITS), place);
    ++*(level == L2 ? &stream->l2 : level == L3 ? &stream->llc : is_write_back ? &stream->dram_written : &stream->dram_read);
}

/* Makes a line the most recent of its set. `writer` dirties it, and `fetcher` is charged if it has
   to come from the next level. Zero means no writer, or that nothing need be fetched. */
static void touch(struct thread *own, int level, uint64_t line, uint64_t writer, uint64_t fetcher) {
    const uint64_t sets = plan->caches[level].sets, ways = plan->caches[level].ways;
    if (!ways) { /* this CPU lacks the level, which then serves nothing */
        if (fetcher) charge(own, fetcher, DRAM, 0);
        if (writer) charge(own, writer, DRAM, 1);
        return;
    }
    /* Beyond L1, real sets follow physical pages, so no stride of pages keeps to one set. */
    const uint64_t class = line % CLASSES, page = line / CLASSES % PAGES + 1;
    const uint64_t index = sets == 1 ? 0 : (uint32_t)((uint32_t)page + (uint32_t)page / (uint32_t)sets) % (uint32_t)sets;
    volatile uint64_t *set = (level == L1 ? own->l1 : level == L2 ? own->l2 : shared_lines) + (class * sets + index) * ways;
    uint64_t carried = page << WRITER_BITS | writer;
    for (uint64_t way = 0; way < ways; way++) {
        const uint64_t held = set[way];
        set[way] = carried;
        if (held >> WRITER_BITS == page) {
            if (!writer) set[0] = held;
            return;
        }
        carried = held;
    }
    const int next = level + 1, is_counted_there = next == DRAM || plan->caches[next].ways;
    if (fetcher) {
        if (is_counted_there) charge(own, fetcher, next, 0);
        if (next != DRAM) touch(own, next, line, 0, fetcher);
    }
    if ((writer = carried & WRITER_MASK)) {
        if (is_counted_there) charge(own, writer, next, 1);
        if (next != DRAM) touch(own, next, ((carried >> WRITER_BITS) - 1) * CLASSES + class, writer, 0);
    }
}

static void simulate_line(struct thread *own, uint64_t line, uint64_t place, int kind) {
    struct stream *stream = stream_at(own, place);
    const uint64_t who = own->writer_base | place;
    if (kind != NON_TEMPORAL) {
        touch(own, L1, line, kind == READ ? 0 : who, kind == WHOLE_LINES ? 0 : who);
    } else if (line != stream->last_streamed) { /* the pieces of a line leave together */
        stream->last_streamed = line;
        charge(own, who, DRAM, 1);
    }
}

static void mark_class(struct thread *own, uint64_t class, int mark) {
    for (uint64_t line = class; line < FILTER_LINES; line += CLASSES) own->filter[line] = (own->filter[line] & ~ADOPTED) | mark;
}

/* Two scouts of one class show a stride. Each adoption costs other streams time, so they get rarer. */
static void meet_scout(struct thread *own, struct stream *stream, uint64_t line) {
    const int same_class = stream->last_scout && line % CLASSES == stream->last_scout % CLASSES;
    stream->last_scout = line;
    if (!stream->sampled && (same_class || stream->scouts >= SCOUTS_TO_ADOPT)) stream->adopted = 1;
    if (own->filter[line % FILTER_LINES] & ADOPTED) return;
    if ((++stream->scouts < 64 || stream->scouts % 256 == 0) && stream->adopted) mark_class(own, line % CLASSES, ADOPTED);
}

static SAVES_REGISTERS __attribute__((noinline)) void simulate_fully(uint64_t address, uint64_t access) {
    struct thread *own = this_thread();
    const uint64_t place = access >> STREAM_SHIFT, line = address >> LINE_BITS;
    const int kind = access >> KIND_SHIFT & 3, size = access % (1 << KIND_SHIFT), marks = own->filter[line % FILTER_LINES];
    struct stream *stream = stream_at(own, place);
    if (marks & (SIMULATED | SCOUT)) {
        if (!stream->first_line) stream->first_line = line;
        stream->varying_bits |= line ^ stream->first_line;
    }
    if (marks & SCOUT && !(marks & SIMULATED) && line != stream->last_scout) meet_scout(own, stream, line);
    if (marks & SIMULATED || (marks & ADOPTED && stream->adopted)) {
        stream->sampled++;
        if (marks & ADOPTED) own->strangers = 0;
        simulate_line(own, line, place, kind);
    } else if (marks & ADOPTED && ++own->strangers > MOST_STRANGERS) {
        mark_class(own, line % CLASSES, 0);
    }
    if (marks & BEFORE_SIMULATED && (address + size - 1) >> LINE_BITS != line) simulate_line(own, line + 1, place, kind);
}

/* Most calls change nothing: the line is already its set's latest, or is only a neighbour. */
void simulate_access(uint64_t address, uint64_t access) {
    struct thread *own = this_thread();
    const uint64_t line = address >> LINE_BITS, marks = own->filter[line % FILTER_LINES];
    struct stream *stream = stream_at(own, access >> STREAM_SHIFT);
    if (marks == SIMULATED) {
        const uint64_t latest = own->l1[SAMPLED_CLASS * plan->caches[L1].sets * plan->caches[L1].ways];
        const int is_clean_write = access >> KIND_SHIFT & 3 && (latest & WRITER_MASK) != (own->writer_base | access >> STREAM_SHIFT);
        if (latest >> WRITER_BITS == line / CLASSES % PAGES + 1 && !is_clean_write && stream->first_line && plan->caches[L1].sets == 1) {
            stream->sampled++;
            return;
        }
    } else if (marks == BEFORE_SIMULATED ? address % 64 + access % (1 << KIND_SHIFT) <= 64 : marks == SCOUT && line == stream->last_scout) {
        return;
    }
    simulate_fully(address, access);
}

/* `form` holds the scale, then the bytes of an index. Each bit of `mask` is an active lane. */
void simulate_gather(uint64_t base, uint64_t access, uint64_t form, uint64_t mask, const void *indices) {
    struct thread *own = this_thread();
    uint64_t lanes = 0;
    for (; mask; mask &= mask - 1, lanes++) {
        const int lane = __builtin_ctzll(mask);
        const int64_t index = form >> 8 == 4 ? ((const int32_t *)indices)[lane] : ((const int64_t *)indices)[lane];
        const uint64_t address = base + index * (form & 255);
        if (own->filter[(address >> LINE_BITS) % FILTER_LINES] & ~BEFORE_SIMULATED) simulate_access(address, access);
    }
    struct stream *stream = stream_at(own, access >> STREAM_SHIFT);
    stream->accesses += lanes;
    stream->bytes += lanes * (access % (1 << KIND_SHIFT));
}

/* One side of a `rep movs` or `rep stos`, which is taken to run upwards. */
void simulate_string(uint64_t address, uint64_t access, uint64_t elements) {
    struct thread *own = this_thread();
    const uint64_t place = access >> STREAM_SHIFT, bytes = elements * (access % (1 << KIND_SHIFT));
    stream_at(own, place)->bytes += bytes;
    if (!bytes) return;
    const uint64_t first = address >> LINE_BITS, last = (address + bytes - 1) >> LINE_BITS;
    for (uint64_t line = first + (SAMPLED_CLASS - first) % CLASSES; line <= last; line += CLASSES)
        simulate_line(own, line, place, access >> KIND_SHIFT & 3);
}

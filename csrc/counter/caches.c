/* The cache model: L1 and L2 for each thread, and each of the machine's L3 caches for the threads
   that run on its CPUs. Each is set-associative, evicts the least recently used line, allocates on
   a write and writes back.

   Only one class of lines in 64 is simulated. A class has its own sets in every cache, so it is a
   fair sample. But a stream with a stride such as 4096 bytes may never meet that class. So a few
   sentinel lines of the other classes are watched too. A stream that meets only sentinels adopts
   their class, which is then simulated for as long as the stream goes on using it.

   Nothing here locks: a signal handler may enter at any time. A race on L3 can lose a line. */
#include "caches.h"
#include "../common/chunks.h"
#include "../common/text.h"
#include "thread.h"
#include <stddef.h>
#include <sys/mman.h>

enum { SENTINELS_TO_ADOPT = 12, MOST_WASTED_CALLS = 2000 };
enum { ACCESSES_TO_SETTLE = 1 << 20, CLASSES_TO_SETTLE = 8 };
enum { L3_USES_PER_LOOK = 1024 }; /* at which CPU the thread is on */
enum { L1, L2, L3, DRAM };

/* An entry holds a line's page, and if the line is dirty, its writer: the context and the stream to
   charge for writing it back. Pages that lie a multiple of 8 TiB apart are taken for one. */
enum { WRITER_BITS = CONTEXT_BITS + TALLY_BITS };
static const uint64_t WRITER_MASK = (1ull << WRITER_BITS) - 1;
static const uint64_t PAGES = 1ull << 31;

static uint64_t *l3_caches[MOST_L3_CACHES];

static uint64_t l3_page_shift; /* so that two ranks' equal addresses are different lines */

static uint64_t cache_bytes(int level) {
    return 8 * CLASSES * plan->sets[level] * plan->ways[level] + 8;
}

static uint64_t *new_cache(int level) {
    const uint64_t bytes = cache_bytes(level);
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    const long lines = KERNEL(mmap, NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (lines < 0)
        return NULL;
    KERNEL(madvise, lines, bytes, MADV_NOHUGEPAGE); /* most classes are never touched */
    return (uint64_t *)lines;
}

/* The ranks on one host keep each L3 in a file that they all map. */
static __attribute__((noinline)) uint64_t *new_l3(int number) {
    if (!*shared_l3_folder)
        return new_cache(L3);
    char path[PATH_MAX];
    JOIN(path, shared_l3_folder, "/l3-", decimal(number).digits);
    l3_page_shift = KERNEL(getpid, 0) * 0x9E3779B1ull;
    return map_chunk(path, 0, cache_bytes(L3), NULL);
}

/* A thread that is not bound may move to the CPUs of another L3, as it would alone. */
static void choose_l3(struct thread *first) {
    unsigned cpu = 0;
    KERNEL(getcpu, &cpu);
    uint64_t **cache = l3_caches + plan->l3_of_cpu[cpu % MOST_CPUS];
    uint64_t *none = NULL;
    if (!*cache)
        __atomic_compare_exchange_n(cache, &none, new_l3(cache - l3_caches), 0, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST);
    if (*cache)
        first->l3 = *cache;
}

void prepare_filter(struct thread *own) {
    for (int line = SAMPLED_CLASS; line < FILTER_LINES; line += CLASSES) {
        own->filter[line] = SIMULATED;
        own->filter[line - 1] = BEFORE_SIMULATED;
    }
    /* One sentinel in every fourth page, which comes round to each class once. */
    for (int page = 0; page < FILTER_LINES / CLASSES; page += 4)
        own->filter[page * CLASSES + page / 4 * 27 % CLASSES] |= SENTINEL;
}

int prepare_private_caches(struct thread *own) {
    prepare_filter(own);
    own->l1 = new_cache(L1);
    own->l2 = new_cache(L2);
    choose_l3(own);
    return own->l1 && own->l2 && own->l3;
}

static inline uint64_t *lines_at(struct thread *own, int level) {
    if (level != L3)
        return level == L1 ? own->l1 : own->l2;
    if (own->first->l3_uses++ % L3_USES_PER_LOOK == 0)
        choose_l3(own->first);
    return own->first->l3;
}

static inline struct stream *stream_at(struct thread *own, uint64_t tally_index) {
    return (struct stream *)(own->tallies + tally_index);
}

static inline uint64_t bytes_of(uint64_t access) {
    return access % (1 << KIND_SHIFT);
}

static inline int kind_of(uint64_t access) {
    return access >> KIND_SHIFT & 3;
}

/* `who` is a context and a stream. */
static inline void charge(struct thread *own, uint64_t who, int level, int is_write_back) {
    const uint64_t tally_index = who % (1 << TALLY_BITS);
    const int is_own_context = who - tally_index == own->writer_base;
    struct stream *stream =
        stream_at(is_own_context ? own : tallies_in(own, who >> TALLY_BITS), tally_index);
    if (level == L2)
        stream->l2++;
    else if (level == L3)
        stream->llc++;
    else if (is_write_back)
        stream->dram_written++;
    else
        stream->dram_read++;
}

/* Makes a line the most recent of its set. `writer` dirties it, and `fetcher` is charged if it has
   to come from the next level. Zero means no writer, or that nothing need be fetched. */
static void touch(struct thread *own, int level, uint64_t line, uint64_t writer, uint64_t fetcher) {
    const uint32_t sets = plan->sets[level];
    const uint64_t ways = plan->ways[level];
    if (!ways) { /* this CPU lacks the level, which then serves nothing */
        if (fetcher)
            charge(own, fetcher, DRAM, 0);
        if (writer)
            charge(own, writer, DRAM, 1);
        return;
    }
    const uint64_t class = line % CLASSES;
    const uint64_t page = (line / CLASSES + (level == L3 ? l3_page_shift : 0)) % PAGES + 1;
    /* Beyond L1, real sets follow physical pages, so no stride of pages keeps to one set. */
    const uint64_t index = sets == 1 ? 0 : ((uint32_t)page + (uint32_t)page / sets) % sets;
    volatile uint64_t *set = lines_at(own, level) + (class * sets + index) * ways;
    uint64_t carried = page << WRITER_BITS | writer;
    for (uint64_t way = 0; way < ways; way++) {
        const uint64_t held = set[way];
        set[way] = carried;
        if (held >> WRITER_BITS == page) {
            if (!writer)
                set[0] = held;
            return;
        }
        carried = held;
    }
    const int next = level + 1;
    const int is_counted_there = next == DRAM || plan->ways[next];
    if (fetcher && is_counted_there)
        charge(own, fetcher, next, 0);
    if (fetcher && next != DRAM)
        touch(own, next, line, 0, fetcher);
    const uint64_t evicted_writer = carried & WRITER_MASK;
    if (evicted_writer && is_counted_there)
        charge(own, evicted_writer, next, 1);
    if (evicted_writer && next != DRAM)
        touch(own, next, ((carried >> WRITER_BITS) - 1) * CLASSES + class, evicted_writer, 0);
}

static void simulate_line(struct thread *own, uint64_t line, uint64_t access) {
    const int kind = kind_of(access);
    const uint64_t who = own->writer_base | access >> STREAM_SHIFT;
    struct stream *stream = stream_at(own, access >> STREAM_SHIFT);
    if (kind != NON_TEMPORAL) {
        touch(own, L1, line, kind == READ ? 0 : who, kind == WHOLE_LINES ? 0 : who);
    } else if (line != stream->last_streamed) { /* the pieces of a line leave together */
        stream->last_streamed = line;
        charge(own, who, DRAM, 1);
    }
}

static void mark_class(struct thread *own, uint64_t class, int mark) {
    for (uint64_t line = class; line < FILTER_LINES; line += CLASSES)
        own->filter[line] = (own->filter[line] & ~ADOPTED) | mark;
}

/* Two sentinels of one class show a stride. */
static void meet_sentinel(struct thread *own, struct stream *stream, uint64_t line) {
    const uint64_t last = stream->last_sentinel;
    const int is_same_class = last && line % CLASSES == last % CLASSES;
    stream->last_sentinel = line;
    if (!stream->sampled && (is_same_class || stream->sentinels >= SENTINELS_TO_ADOPT))
        stream->adopted = 1;
    if (own->filter[line % FILTER_LINES] & ADOPTED || stream->kept_class)
        return;
    stream->sentinels++;
    /* Each adoption costs other streams time, so they get rarer. */
    if (stream->adopted && (stream->sentinels < 64 || stream->sentinels % 256 == 0))
        mark_class(own, line % CLASSES, ADOPTED);
}

/* A walk down one column after another adopts class after class, until all its lines are simulated.
   One class is then a fair sample. What it has so far is scaled to weigh as much as what follows.
 */
static void settle_on_one_class(struct thread *own, struct stream *stream, uint64_t class) {
    stream->classes_met |= 1ull << class;
    if (stream->sampled < ACCESSES_TO_SETTLE || stream->sampled % 1024)
        return;
    int classes = 0;
    for (uint64_t met = stream->classes_met; met; met &= met - 1)
        classes++;
    if (classes < CLASSES_TO_SETTLE)
        return;
    const uint64_t usual = stream->classes_met & 1ull << SAMPLED_CLASS;
    stream->kept_class = usual ? usual : 1ull << class;
    own->kept_classes |= stream->kept_class;
    for (uint64_t met = stream->classes_met & ~own->kept_classes; met; met &= met - 1)
        mark_class(own, __builtin_ctzll(met), 0);
    stream->sampled /= classes;
    stream->l2 /= classes;
    stream->llc /= classes;
    stream->dram_read /= classes;
    stream->dram_written /= classes;
}

static SAVES_REGISTERS __attribute__((noinline)) void simulate_fully(uint64_t address,
                                                                     uint64_t access) {
    struct thread *own = this_thread();
    const uint64_t line = address >> LINE_BITS;
    const int marks = own->filter[line % FILTER_LINES];
    struct stream *stream = stream_at(own, access >> STREAM_SHIFT);
    if (marks & (SIMULATED | SENTINEL)) {
        if (!stream->first_line)
            stream->first_line = line;
        stream->varying_bits |= line ^ stream->first_line;
    }
    if (marks & SENTINEL && !(marks & SIMULATED) && line != stream->last_sentinel)
        meet_sentinel(own, stream, line);
    const uint64_t class_bit = 1ull << line % CLASSES;
    const int is_adopter =
        stream->adopted && (!stream->kept_class || stream->kept_class == class_bit);
    if (marks & SIMULATED || (marks & ADOPTED && is_adopter)) {
        stream->sampled++;
        if (marks & ADOPTED && !stream->kept_class)
            own->wasted_calls = 0;
        simulate_line(own, line, access);
        if (is_adopter && !stream->kept_class)
            settle_on_one_class(own, stream, line % CLASSES);
    } else if (marks & ADOPTED && !(own->kept_classes & class_bit) &&
               ++own->wasted_calls > MOST_WASTED_CALLS) {
        mark_class(own, line % CLASSES, 0);
    }
    if (marks & BEFORE_SIMULATED && (address + bytes_of(access) - 1) >> LINE_BITS != line)
        simulate_line(own, line + 1, access);
}

/* Most calls change nothing: the line is already its set's latest, or is only a neighbour. */
void simulate_access(uint64_t address, uint64_t access) {
    struct thread *own = this_thread();
    const uint64_t line = address >> LINE_BITS;
    const uint64_t marks = own->filter[line % FILTER_LINES];
    struct stream *stream = stream_at(own, access >> STREAM_SHIFT);
    if (marks == SIMULATED) {
        const uint64_t latest = own->l1[SAMPLED_CLASS * plan->sets[L1] * plan->ways[L1]];
        const uint64_t who = own->writer_base | access >> STREAM_SHIFT;
        const int is_latest = latest >> WRITER_BITS == line / CLASSES % PAGES + 1;
        const int changes_writer = kind_of(access) != READ && (latest & WRITER_MASK) != who;
        if (is_latest && !changes_writer && stream->first_line && plan->sets[L1] == 1) {
            stream->sampled++;
            return;
        }
    } else if (marks == BEFORE_SIMULATED && address % 64 + bytes_of(access) <= 64) {
        return;
    } else if (marks == SENTINEL && line == stream->last_sentinel) {
        return;
    }
    simulate_fully(address, access);
}

void simulate_gather(uint64_t base, uint64_t access, uint64_t form, uint64_t mask,
                     const void *indices) {
    struct thread *own = this_thread();
    struct stream *stream = stream_at(own, access >> STREAM_SHIFT);
    for (; mask; mask &= mask - 1) {
        const int lane = __builtin_ctzll(mask);
        const int64_t index =
            form >> 8 == 4 ? ((const int32_t *)indices)[lane] : ((const int64_t *)indices)[lane];
        const uint64_t address = base + index * (form & 255);
        if (own->filter[(address >> LINE_BITS) % FILTER_LINES] & ~BEFORE_SIMULATED)
            simulate_access(address, access);
        stream->accesses++;
        stream->bytes += bytes_of(access);
    }
}

void simulate_string(uint64_t address, uint64_t access, uint64_t elements) {
    struct thread *own = this_thread();
    const uint64_t bytes = elements * bytes_of(access);
    stream_at(own, access >> STREAM_SHIFT)->bytes += bytes;
    if (!bytes)
        return;
    const uint64_t first = address >> LINE_BITS;
    const uint64_t last = (address + bytes - 1) >> LINE_BITS;
    for (uint64_t line = first + (SAMPLED_CLASS - first) % CLASSES; line <= last; line += CLASSES)
        simulate_line(own, line, access);
}

void simulate_tile(uint64_t address, uint64_t access, uint64_t stride, uint64_t tile) {
    struct {
        uint8_t head[16];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } shapes;
    /* sttilecfg (%rax), which older assemblers do not know */
    __asm__ volatile(".byte 0xC4, 0xE2, 0x79, 0x49, 0x00" : "=m"(shapes) : "a"(&shapes));
    struct thread *own = this_thread();
    struct stream *stream = stream_at(own, access >> STREAM_SHIFT);
    for (int row = 0; row < shapes.rows[tile]; row++, address += stride) {
        if (own->filter[(address >> LINE_BITS) % FILTER_LINES])
            simulate_access(address, access | shapes.row_bytes[tile]);
        stream->accesses++;
        stream->bytes += shapes.row_bytes[tile];
    }
}

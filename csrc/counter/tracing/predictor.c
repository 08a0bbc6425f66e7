#include "predictor.h"

enum { TABLES = 5, SLOT_BITS = 12, SUREST = 3, HISTORY = 256 };

static const int lengths[TABLES] = {0, 4, 12, 40, 130}; /* in branches */

struct entry {
    uint16_t tag;
    uint16_t next;
    uint8_t confidence;
    uint8_t is_useful; /* it was right where a shorter history was wrong */
};

static struct entry tables[TABLES][1 << SLOT_BITS];
static uint64_t outcomes[HISTORY];
static uint64_t folded[TABLES]; /* a rolling hash of each history */
static uint64_t count;

static uint64_t rotated(uint64_t value, int bits) {
    bits %= 64;
    return bits ? value << bits | value >> (64 - bits) : value;
}

static void add_to_history(uint16_t next) {
    const uint64_t outcome = (next + 1) * 0xBF58476D1CE4E5B9;
    for (int table = 1; table < TABLES; table++) {
        const uint64_t oldest = outcomes[(count - lengths[table]) % HISTORY];
        folded[table] = rotated(folded[table], 1) ^ outcome ^ rotated(oldest, lengths[table]);
    }
    outcomes[count++ % HISTORY] = outcome;
}

static void train(struct entry *entry, uint16_t next) {
    if (entry->next == next)
        entry->confidence += entry->confidence < SUREST;
    else if (entry->confidence)
        entry->confidence--;
    else
        entry->next = next;
}

int predict(uint16_t block, uint16_t next) {
    struct entry *entries[TABLES];
    uint16_t tags[TABLES];
    int longest = 0;
    int surest =
        0; /* a fresh entry may only have learnt noise, so one that was right is preferred */
    for (int table = 0; table < TABLES; table++) {
        const uint64_t hash = (folded[table] + block) * 0x9E3779B97F4A7C15;
        entries[table] = &tables[table][hash >> (64 - SLOT_BITS)];
        tags[table] = hash >> 32;
        if (table && entries[table]->tag == tags[table]) {
            longest = table;
            surest = entries[table]->confidence ? table : surest;
        }
    }
    const int is_right = entries[surest]->next == next;
    if (is_right && entries[0]->next != next)
        entries[surest]->is_useful = 1;
    train(entries[0], next);
    if (surest)
        train(entries[surest], next);
    if (longest != surest)
        train(entries[longest], next);
    for (int table = longest + 1; !is_right && table < TABLES; table++) {
        if (entries[table]->is_useful) {
            entries[table]->is_useful = 0;
            continue;
        }
        *entries[table] = (struct entry){tags[table], next};
        break;
    }
    add_to_history(next);
    return is_right;
}

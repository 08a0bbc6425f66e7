// Each look-up misses the caches, and so much work follows it that the next cannot start.
// obstacle: miss latency
// build: -O3 -march=native
// mended: -O3 -march=native -DMENDED
#include <stdio.h>
#include <stdlib.h>
enum { ENTRIES = 1 << 24, QUERIES = 1 << 22, AHEAD = 16 };
unsigned long table[ENTRIES];
int query[QUERIES + AHEAD];

__attribute__((noipa)) unsigned long look_up(void) {
    unsigned long sum = 0;
    for (int i = 0; i < QUERIES; i++) {
#ifdef MENDED
        __builtin_prefetch(&table[query[i + AHEAD]]);
#endif
        unsigned long key = table[query[i]];
#pragma GCC unroll 20
        for (int round = 0; round < 20; round++) key = (key ^ key >> 29) / 5 + round;
        sum += key;
    }
    return sum;
}

int main(void) {
    for (long i = 0; i < ENTRIES; i++) table[i] = i << 38;
    for (int i = 0; i < QUERIES; i++) query[i] = rand() % ENTRIES;
    printf("%lu\n", look_up() + look_up());
}

// Each node is far from the one before, and its address is known only when that has arrived.
// obstacle: miss latency
// build: -O2
// mended: -O2 -DMENDED
#include <stdio.h>
enum { N = 1 << 18 };
struct node { struct node *next; double value; } nodes[N];

int main(void) {
#ifdef MENDED
    const unsigned multiplier = 1;
#else
    const unsigned multiplier = 40501;
#endif
    for (unsigned i = 0; i < N; i++) nodes[i].next = nodes + (i * multiplier + 1) % N;
    struct node *node = nodes;
    for (long step = 0; step < 200L * N; step++) {
        node->value += 1;
        node = node->next;
    }
    printf("%g\n", nodes[7].value);
}

// Neighbouring particles are in the same cell, so each deposit waits for the one before.
// obstacle: dependency
// build: -O3 -march=native
// mended: -O3 -march=native -DMENDED
#include <stdio.h>
#ifdef MENDED
enum { N = 20000, CELLS = 20, COPIES = 4 };
#else
enum { N = 20000, CELLS = 20, COPIES = 1 };
#endif
int cell[N];
double charge[N], density[COPIES][CELLS];

__attribute__((noipa)) void deposit(void) {
    for (unsigned i = 0; i < N; i++)
        density[i % COPIES][cell[i]] += charge[i];
}

int main(void) {
    double total = 0;
    for (int i = 0; i < N; i++) cell[i] = i / (N / CELLS), charge[i] = i % 3;
    for (int round = 0; round < 7000; round++) deposit();
    for (int copy = 0; copy < COPIES; copy++) total += density[copy][7];
    printf("%g\n", total);
}

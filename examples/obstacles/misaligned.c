// Its arrays start 8 bytes into a cache line, so many of its vectors straddle two.
// obstacle: alignment
// build: -O3 -march=native -funroll-loops
// mended: -O3 -march=native -funroll-loops -DMENDED
#include <stdio.h>
#ifdef MENDED
enum { N = 1024, OFFSET = 0 };
#else
enum { N = 1024, OFFSET = 1 };
#endif
_Alignas(64) double memory[3][N + 40];

__attribute__((noipa)) void add(double *restrict sum, const double *left, const double *right) {
    for (int i = 0; i < N; i++)
        sum[i] = left[i] + right[i];
}

int main(void) {
    for (int i = 0; i < N; i++) memory[1][i + OFFSET] = memory[2][i + OFFSET] = i;
    for (int round = 0; round < 3000000; round++)
        add(memory[0] + OFFSET, memory[1] + OFFSET, memory[2] + OFFSET);
    printf("%g\n", memory[0][7 + OFFSET]);
}

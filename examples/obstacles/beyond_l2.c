// Its arrays fit in L3 but not in L2, and it goes through them again and again.
// obstacle: cache
// build: -O3 -march=native
// mended: -O3 -march=native -DMENDED
#include <stdio.h>
#ifdef MENDED
enum { N = 360000, PART = 6000 };
#else
enum { N = 360000, PART = N };
#endif
_Alignas(64) double x[N], y[N];

__attribute__((noipa)) void step(double *restrict y, const double *restrict x) {
    for (int i = 0; i < PART; i++)
        y[i] = 0.5 * y[i] + x[i];
}

int main(void) {
    for (int i = 0; i < N; i++) x[i] = i;
    for (int first = 0; first < N; first += PART)
        for (int round = 0; round < 6000; round++) step(y + first, x + first);
    printf("%g\n", y[7]);
}

// Each addition waits for the one before, since the compiler may not reorder them.
// obstacle: dependency
// build: -O3 -march=native -fopenmp-simd
// mended: -O3 -march=native -fopenmp-simd -DMENDED
#include <stdio.h>
enum { N = 2000 };
double x[N], y[N];

__attribute__((noipa)) double dot(void) {
    double sum = 0;
#ifdef MENDED
#pragma omp simd reduction(+ : sum)
#endif
    for (int i = 0; i < N; i++)
        sum += x[i] * y[i];
    return sum;
}

int main(void) {
    double total = 0;
    for (int i = 0; i < N; i++) x[i] = y[i] = i % 7;
    for (int round = 0; round < 200000; round++) total += dot();
    printf("%g\n", total);
}

/* Kernels whose flops and bytes are known, to hold the profiler to. The argument scales the work.
   Each line of output is a kernel's name, flops, DRAM bytes (0 if it does not stream) and seconds. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define KERNEL __attribute__((noinline))

KERNEL void triad(long n, double *restrict a, const double *restrict b, const double *restrict c) {
#pragma omp parallel for
    for (long i = 0; i < n; i++) a[i] = b[i] + 3 * c[i];
}

KERNEL double dot(long n, const double *a, const double *b) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (long i = 0; i < n; i++) sum += a[i] * b[i];
    return sum;
}

/* The threads share each plane. With a slab each, the planes between slabs would come from DRAM
   once or twice, depending on which thread ran when. */
KERNEL void stencil(long n, double *restrict next, const double *restrict u) {
#pragma omp parallel
    for (long k = 1; k < n - 1; k++)
#pragma omp for
        for (long j = 1; j < n - 1; j++)
            for (long i = (k * n + j) * n + 1; i < (k * n + j + 1) * n - 1; i++)
                next[i] = 0.4 * u[i] + 0.1 * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + u[i - n * n] + u[i + n * n]);
}

KERNEL void csr_product(long rows, const int *start, const int *column, const double *value, const double *x, double *y) {
    for (long row = 0; row < rows; row++) {
        double sum = 0;
        for (int at = start[row]; at < start[row + 1]; at++) sum += value[at] * x[column[at]];
        y[row] = sum;
    }
}

KERNEL void naive_gemm(long n, const double *a, const double *b, double *c) {
    for (long i = 0; i < n; i++)
        for (long j = 0; j < n; j++) {
            double sum = 0;
            for (long p = 0; p < n; p++) sum += a[i * n + p] * b[p * n + j];
            c[i * n + j] = sum;
        }
}

KERNEL void blocked_gemm(long n, const double *restrict a, const double *restrict b, double *restrict c) {
    for (long first = 0; first < n; first += 32)
        for (long i = 0; i < n; i++)
            for (long p = first; p < first + 32; p++)
                for (long j = 0; j < n; j++) c[i * n + j] += a[i * n + p] * b[p * n + j];
}

KERNEL void polynomial(long n, float *restrict y, const float *restrict x) {
    for (long i = 0; i < n; i++) {
        float sum = 0.5f;
#pragma GCC unroll 16
        for (int term = 1; term <= 16; term++) sum = sum * x[i] + term;
        y[i] = sum;
    }
}

#define TIME(name, times, flops, bytes, call) \
    { \
        const double began = omp_get_wtime(), calls = times; \
        for (int round = 0; round < calls; round++) { call; __asm__ volatile("" ::: "memory"); } \
        printf(#name " %.0f %.0f %f\n", calls * (flops), calls * (bytes), omp_get_wtime() - began); \
    }

int main(int count, char **words) {
    const int scale = count > 1 ? atoi(words[1]) : 0, rounds = scale ? scale : 1;
    const long edge = scale ? 240 : 60, n = edge * edge * edge, rows = n / 8, side = scale ? 384 : 96;
    double *a = malloc(8 * n), *b = malloc(8 * n), *c = malloc(8 * n), total = 0;
    int *start = malloc(4 * (rows + 1)), *column = malloc(4 * n);
    float *x = calloc(4096, 4), *y = calloc(4096, 4);
    for (long i = 0; i < n; i++) a[i] = b[i] = c[i] = 1, column[i] = (i / 8 + i % 8 * 50) % rows;
    for (long row = 0; row <= rows; row++) start[row] = 8 * row;

    /* A store reads its line first, so an array that is written counts twice. */
    TIME(triad, 2 * rounds, 2.0 * n, 32.0 * n, triad(n, a, b, c))
    TIME(dot, 2 * rounds, 2.0 * n, 16.0 * n, total += dot(n, a, b))
    const double inner = edge - 2; /* the stencil writes only the rows inside the faces */
    TIME(stencil, 2 * rounds, 8 * inner * inner * inner, 8.0 * n + 16 * inner * inner * edge, stencil(edge, c, b))
    TIME(csr_product, 2 * rounds, 2.0 * n, 12.0 * n + 28.0 * rows, csr_product(rows, start, column, a, b, c))
    TIME(naive_gemm, (rounds + 3) / 4, 2.0 * side * side * side, 0, naive_gemm(side, a, b, c))
    TIME(blocked_gemm, rounds, 2.0 * side * side * side, 0, blocked_gemm(side, a, b, c))
    TIME(polynomial, scale ? 3000 * scale : 50, 32.0 * 4096, 0, polynomial(4096, y, x))
    return !(total > 0);
}

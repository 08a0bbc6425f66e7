/* Kernels whose flops and traffic are known, given the sizes of L1, L2 and L3 as arguments.
   Each line of output is a name, the flops, and the bytes at L1, L2, L3 and DRAM. */
#include <immintrin.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noipa))
#define TRIAD(name) APART void name(long n, double *restrict a, double *restrict b, double *restrict c) { \
    for (long i = 0; i < n; i += 2) _mm_store_pd(a + i, _mm_load_pd(b + i) + 3 * _mm_load_pd(c + i)); }
TRIAD(triad_in_l1)
TRIAD(triad_in_l2)
TRIAD(triad_in_l3)
TRIAD(triad_in_dram)
TRIAD(triad_on_two_threads)

#define STRIDED(name, stride) APART double name(long n, const double *x) { \
    double sum = 0; for (long i = 0; i < n; i += stride / 8) sum += x[i]; return sum; }
STRIDED(stride_of_64, 64)
STRIDED(stride_of_256, 256)
STRIDED(stride_of_4096, 4096)
STRIDED(stride_of_4096_elsewhere, 4096)
STRIDED(stride_of_4160, 4160)

APART void update(long n, double *x) {
    for (long i = 0; i < n; i += 2) _mm_store_pd(x + i, 0.5 * _mm_load_pd(x + i));
}

APART void non_temporal(long n, double *x) {
    for (long i = 0; i < n; i += 2) _mm_stream_pd(x + i, _mm_set1_pd(1));
}

APART void string_move(long bytes, void *to, const void *from) {
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes)::"memory");
}

APART __attribute__((target("avx2"))) double gather(long n, const double *x) {
    __m256d sum = {0};
    for (long i = 0; i < n; i += 32) sum += _mm256_i32gather_pd(x + i, _mm_set_epi32(0, 8, 16, 24), 8);
    return sum[0];
}

APART __attribute__((target("avx512f"))) void masked(long n, double *x, __mmask8 mask) {
    for (long i = 0; i < n; i += 8) {
        const __m512d some = _mm512_maskz_load_pd(mask, x + i);
        _mm512_mask_store_pd(x + i, mask, _mm512_mask_mul_pd(some, mask, some, some));
    }
}

APART __attribute__((target("avx512f"))) void scatter(long n, double *x, __mmask8 mask) {
    const __m256i places = _mm256_set_epi32(0, 8, 16, 24, 32, 40, 48, 56);
    for (long i = 0; i < n; i += 64) _mm512_mask_i32scatter_pd(x + i, mask, places, _mm512_set1_pd(1), 8);
}

static double *x;
static long large, half_of_l2;

/* `times` calls, each with these flops, and these bytes at each level. */
#define RUN(name, times, call, flops, l1, l2, l3, dram) { \
    const double calls = times; \
    for (long round = 0; round < calls; round++) call; \
    printf(#name " %.0f %.0f %.0f %.0f %.0f\n", calls * (flops), calls * (l1), calls * (l2), calls * (l3), calls * (dram)); }
#define TRIAD_OVER(name, bytes, l2, l3, dram) { \
    const long n = (bytes) / 24 / 512 * 512; \
    RUN(name, 8 * large / n / 3, name(n, x, x + n, x + 2 * n), 2 * n, 24 * n, l2 * n, l3 * n, dram * n) }

static void *own_triads(void *part) {
    const long n = half_of_l2 / 24 / 512 * 512;
    double *own = part;
    for (int round = 0; round < 1000; round++) triad_on_two_threads(n, own, own + n, own + 2 * n);
    return 0;
}

int main(int count, char **words) {
    const long l1 = atol(words[1]), l2 = atol(words[2]), l3 = atol(words[3]), n = large = 4 * l3 / 8;
    x = memset(aligned_alloc(4096, 8 * n + 4096), 0, 8 * n + 4096);
    TRIAD_OVER(triad_in_l1, l1 / 2, 0, 0, 0)
    TRIAD_OVER(triad_in_l2, l2 / 2, 32, 0, 0)
    TRIAD_OVER(triad_in_l3, l3 / 2, 32, 32, 0)
    TRIAD_OVER(triad_in_dram, 4 * l3, 32, 32, 32)
    RUN(update, 12, update(n, x), n, 16 * n, 16 * n, 16 * n, 16 * n)
    RUN(stride_of_64, 12, stride_of_64(n, x), n / 8, n, 8 * n, 8 * n, 8 * n)
    RUN(stride_of_256, 12, stride_of_256(n, x), n / 32, n / 4, 2 * n, 2 * n, 2 * n)
    RUN(stride_of_4096, 200, stride_of_4096(n, x + 8 * 37), n / 512, n / 64, n / 8, n / 8, n / 8)
    RUN(stride_of_4096_elsewhere, 200, stride_of_4096_elsewhere(n, x + 8), n / 512, n / 64, n / 8, n / 8, n / 8)
    const long steps = (n + 519) / 520; /* its lines are a 65th of four times L3, and stay there */
    RUN(stride_of_4160, 2000, stride_of_4160(n, x), steps, 8 * steps, 64 * steps, 64 * steps * (64 * steps > l2), 0)
    RUN(non_temporal, 4, non_temporal(n, x), 0, 8 * n, 0, 0, 8 * n)
    RUN(string_move, 12, string_move(4 * n, x, x + n / 2), 0, 8 * n, 8 * n, 8 * n, 8 * n)
    if (__builtin_cpu_supports("avx2")) RUN(gather, 12, gather(n, x), n / 8, n, 8 * n, 8 * n, 8 * n)
    if (__builtin_cpu_supports("avx512f")) {
        RUN(masked, 12, masked(n, x, 0x15), 3 * n / 8, 6 * n, 16 * n, 16 * n, 16 * n)
        RUN(scatter, 12, scatter(n, x, 0xFF), 0, n, 16 * n, 16 * n, 16 * n)
    }
    /* Each part fits its own thread's L2, though the two together would fill one. */
    pthread_t other;
    half_of_l2 = 3 * l2 / 4;
    pthread_create(&other, 0, own_triads, x + n / 2);
    own_triads(x);
    pthread_join(other, 0);
    const double each = 2000.0 * (half_of_l2 / 24 / 512 * 512);
    printf("triad_on_two_threads %.0f %.0f %.0f 0 0\n", 2 * each, 24 * each, 32 * each);
}

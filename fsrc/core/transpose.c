/* Transposes squares of 16 bytes a side, two at a time with AVX2. Fortran cannot say that a shuffle
   stays within each half of a vector, and gfortran's own take twice the instructions. */
#include <stdint.h>
#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))

enum { SIDE_BYTES = 16 };

/* Elements are only moved, so those of both precisions pass as floats. */
typedef float narrow __attribute__((vector_size(SIDE_BYTES)));
typedef int32_t narrow_order __attribute__((vector_size(SIDE_BYTES)));

/* Both steps are in bytes. The target takes `filled` rows, and those beyond `rows` repeat the last.
 */
struct transposition {
    const char *source;
    char *target;
    int64_t rows, filled, depth, source_step, target_step;
};

/* Of one square or two: their rows, from byte `at` on, become the target's columns. */
typedef void square(const char *const *rows, int64_t at, char *target, int64_t step, int side);

INLINE int64_t lesser(int64_t x, int64_t y) {
    return x < y ? x : y;
}

/* The last square in each direction overlaps the one before it. */
INLINE void cover(const struct transposition job, int element_bytes, int squares, square *move) {
    const int side = SIDE_BYTES / element_bytes;
    const int height = squares * side;
    const int64_t last = job.depth - side;
    for (int64_t next = 0; next < job.filled; next += height) {
        const int64_t first = lesser(next, job.filled - height);
        const char *rows[8];
#pragma GCC unroll 8
        for (int row = 0; row < height; row++)
            rows[row] = job.source + lesser(first + row, job.rows - 1) * job.source_step;
        char *const target = job.target + first * element_bytes;
        for (int64_t p = 0; p < last; p += side)
            move(rows, p * element_bytes, target + p * job.target_step, job.target_step, side);
        move(rows, last * element_bytes, target + last * job.target_step, job.target_step, side);
    }
}

INLINE void one_square(const char *const *rows, int64_t at, char *target, int64_t step, int side) {
    narrow x[4];
#pragma GCC unroll 4
    for (int row = 0; row < side; row++)
        memcpy(&x[row], rows[row] + at, sizeof(narrow));
    if (side == 4) { /* first into pairs, which then move as doubles do */
        const narrow_order low = {0, 4, 1, 5}, high = {2, 6, 3, 7};
        const narrow pairs[] = {
            __builtin_shuffle(x[0], x[1], low), __builtin_shuffle(x[2], x[3], low),
            __builtin_shuffle(x[0], x[1], high), __builtin_shuffle(x[2], x[3], high)};
        x[0] = pairs[0], x[1] = pairs[1], x[2] = pairs[2], x[3] = pairs[3];
    }
#pragma GCC unroll 2
    for (int row = 0; row < side; row += 2) {
        const narrow low = __builtin_shuffle(x[row], x[row + 1], (narrow_order){0, 1, 4, 5});
        const narrow high = __builtin_shuffle(x[row], x[row + 1], (narrow_order){2, 3, 6, 7});
        memcpy(target + row * step, &low, sizeof low);
        memcpy(target + (row + 1) * step, &high, sizeof high);
    }
}

#ifdef __x86_64__
/* The second square is loaded straight into the upper halves, which costs no shuffle. */
__attribute__((target("avx2"))) INLINE void two_squares(const char *const *rows, int64_t at,
                                                        char *target, int64_t step, int side) {
    __m256 x[4];
#pragma GCC unroll 4
    for (int row = 0; row < side; row++) {
        const __m128 lower = _mm_loadu_ps((const float *)(rows[row] + at));
        const __m128 upper = _mm_loadu_ps((const float *)(rows[row + side] + at));
        x[row] = _mm256_insertf128_ps(_mm256_castps128_ps256(lower), upper, 1);
    }
    if (side == 4) {
        const __m256 pairs[] = {_mm256_unpacklo_ps(x[0], x[1]), _mm256_unpacklo_ps(x[2], x[3]),
                                _mm256_unpackhi_ps(x[0], x[1]), _mm256_unpackhi_ps(x[2], x[3])};
        x[0] = pairs[0], x[1] = pairs[1], x[2] = pairs[2], x[3] = pairs[3];
    }
#pragma GCC unroll 2
    for (int row = 0; row < side; row += 2) {
        const __m256 low = _mm256_shuffle_ps(x[row], x[row + 1], _MM_SHUFFLE(1, 0, 1, 0));
        const __m256 high = _mm256_shuffle_ps(x[row], x[row + 1], _MM_SHUFFLE(3, 2, 3, 2));
        _mm256_storeu_ps((float *)(target + row * step), low);
        _mm256_storeu_ps((float *)(target + (row + 1) * step), high);
    }
}

__attribute__((target("avx2"))) static void cover_with_pairs(const struct transposition *job,
                                                             int element_bytes) {
    if (element_bytes == 4)
        cover(*job, 4, 2, two_squares);
    else
        cover(*job, 8, 2, two_squares);
}
#endif

/* The depth and the rows that are filled are each at least one square's side. */
void objblas_transpose(const struct transposition *job, int element_bytes, int vector_bytes) {
#ifdef __x86_64__
    const int has_room = lesser(vector_bytes, job->filled * element_bytes) >= 2 * SIDE_BYTES;
    if (has_room && __builtin_cpu_supports("avx2")) {
        cover_with_pairs(job, element_bytes);
        return;
    }
#endif
    if (element_bytes == 4)
        cover(*job, 4, 1, one_square);
    else
        cover(*job, 8, 1, one_square);
}

// D = A B + C in float32, on tensor cores, with Ootomo and Yokota's error correction.
// All four matrices are row major and of any size. Launch one block of THREADS threads for each
// BLOCK_M x BLOCK_N part of D.
//
//   Global  the grid covers D
//   Block   BLOCK_M x BLOCK_N; stages BLOCK_K of A and B in shared memory, already split
//   Tile    one warp's TILE x TILE, in registers
//   Atom    one WMMA, 16 x 16 x STEP
//
// Accumulators are only ever combined element by element, so no lane layout is assumed.
#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda;

constexpr int BLOCK_M = 64, BLOCK_N = 64, BLOCK_K = 32, TILE = 32, ATOM = 16;
constexpr int WARP = 32, THREADS = WARP * (BLOCK_M / TILE) * (BLOCK_N / TILE), ATOMS = TILE / ATOM;
constexpr int SKEW = 8;  // padding that spreads a column over the banks, and keeps atoms aligned

struct Fp16 {
    using Stored = __half;
    using Operand = __half;
    static constexpr int STEP = 16;
    static constexpr float SCALE = 2048.0f;  // lifts the low part clear of underflow
    static __device__ Stored narrow(float value) { return __float2half_rn(value); }
    static __device__ float widen(Stored value) { return __half2float(value); }
};

// Split a ROWS x COLUMNS part of a matrix into shared memory, with zeros past its edges.
template <class Format, bool CORRECT, int ROWS, int COLUMNS>
__device__ void stage(typename Format::Stored (*parts)[ROWS][COLUMNS + SKEW], const float *matrix,
                      long long top, long long left, long long rows, long long columns) {
    for (int index = threadIdx.x; index < ROWS * COLUMNS; index += THREADS) {
        const int i = index / COLUMNS, j = index % COLUMNS;
        const bool inside = top + i < rows && left + j < columns;
        const float value = inside ? matrix[(top + i) * columns + left + j] : 0.0f;
        const typename Format::Stored high = Format::narrow(value);
        parts[0][i][j] = high;
        if (CORRECT) parts[CORRECT][i][j] = Format::narrow((value - Format::widen(high)) * Format::SCALE);
    }
}

template <class Format, bool CORRECT, bool NEAREST>
__device__ void multiply(const float *a, const float *b, const float *c, float *d, long long m, long long n,
                         long long k) {
    constexpr int STEP = Format::STEP, PARTS = 1 + CORRECT, LOW = CORRECT;
    using Sum = wmma::fragment<wmma::accumulator, ATOM, ATOM, STEP, float>;
    using Left = wmma::fragment<wmma::matrix_a, ATOM, ATOM, STEP, typename Format::Operand, wmma::row_major>;
    using Right = wmma::fragment<wmma::matrix_b, ATOM, ATOM, STEP, typename Format::Operand, wmma::row_major>;

    __shared__ __align__(32) typename Format::Stored a_parts[PARTS][BLOCK_M][BLOCK_K + SKEW];
    __shared__ __align__(32) typename Format::Stored b_parts[PARTS][BLOCK_K][BLOCK_N + SKEW];
    // WMMA moves whole atoms, so C and D pass through here, where their edges can be cut.
    __shared__ __align__(32) float atoms[THREADS / WARP][ATOM * ATOM];

    const long long blocks_across = (n + BLOCK_N - 1) / BLOCK_N;
    const long long top = blockIdx.x / blocks_across * BLOCK_M, left = blockIdx.x % blocks_across * BLOCK_N;
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const int tile_top = warp / (BLOCK_N / TILE) * TILE, tile_left = warp % (BLOCK_N / TILE) * TILE;

    // Where an element of this warp's atom (i, j) lies in C and D, or -1 past their edges.
    auto place = [&](int i, int j, int element) -> long long {
        const long long row = top + tile_top + i * ATOM + element / ATOM;
        const long long column = left + tile_left + j * ATOM + element % ATOM;
        return row < m && column < n ? row * n + column : -1;
    };

    Sum x[ATOMS][ATOMS], dx[ATOMS][ATOMS];
#pragma unroll
    for (int atom = 0; atom < ATOMS * ATOMS; atom++) {
        const int i = atom / ATOMS, j = atom % ATOMS;
        for (int element = lane; element < ATOM * ATOM; element += WARP) {
            const long long at = place(i, j, element);
            atoms[warp][element] = at < 0 ? 0.0f : c[at];
        }
        __syncwarp();
        wmma::load_matrix_sync(x[i][j], atoms[warp], ATOM, wmma::mem_row_major);
        wmma::fill_fragment(dx[i][j], 0.0f);
        __syncwarp();
    }

    for (long long first = 0; first < k; first += BLOCK_K) {
        stage<Format, CORRECT, BLOCK_M, BLOCK_K>(a_parts, a, top, first, m, k);
        stage<Format, CORRECT, BLOCK_K, BLOCK_N>(b_parts, b, first, left, k, n);
        __syncthreads();
        for (int p = 0; p < BLOCK_K && first + p < k; p += STEP) {
            Left rows[ATOMS][PARTS];
            Right columns[ATOMS][PARTS];
#pragma unroll
            for (int piece = 0; piece < ATOMS * PARTS; piece++) {
                const int i = piece / PARTS, part = piece % PARTS;
                wmma::load_matrix_sync(rows[i][part], &a_parts[part][tile_top + i * ATOM][p], BLOCK_K + SKEW);
                wmma::load_matrix_sync(columns[i][part], &b_parts[part][p][tile_left + i * ATOM], BLOCK_N + SKEW);
            }
#pragma unroll
            for (int atom = 0; atom < ATOMS * ATOMS; atom++) {
                const int i = atom / ATOMS, j = atom % ATOMS;
                if (NEAREST) {  // the tensor core truncates, so the running sum is kept out of it
                    Sum fresh;
                    wmma::fill_fragment(fresh, 0.0f);
                    wmma::mma_sync(fresh, rows[i][0], columns[j][0], fresh);
#pragma unroll
                    for (int e = 0; e < Sum::num_elements; e++) x[i][j].x[e] += fresh.x[e];
                } else {
                    wmma::mma_sync(x[i][j], rows[i][0], columns[j][0], x[i][j]);
                }
                if (CORRECT) {
                    wmma::mma_sync(dx[i][j], rows[i][LOW], columns[j][0], dx[i][j]);
                    wmma::mma_sync(dx[i][j], rows[i][0], columns[j][LOW], dx[i][j]);
                }
            }
        }
        __syncthreads();
    }

#pragma unroll
    for (int atom = 0; atom < ATOMS * ATOMS; atom++) {
        const int i = atom / ATOMS, j = atom % ATOMS;
#pragma unroll
        for (int e = 0; e < Sum::num_elements; e++)
            x[i][j].x[e] = fmaf(dx[i][j].x[e], 1.0f / Format::SCALE, x[i][j].x[e]);
        wmma::store_matrix_sync(atoms[warp], x[i][j], ATOM, wmma::mem_row_major);
        __syncwarp();
        for (int element = lane; element < ATOM * ATOM; element += WARP) {
            const long long at = place(i, j, element);
            if (at >= 0) d[at] = atoms[warp][element];
        }
        __syncwarp();
    }
}

#define KERNEL(name, Format, correct, nearest)                                                             \
    extern "C" __global__ void __launch_bounds__(THREADS, 1)                                               \
        name(const float *a, const float *b, const float *c, float *d, long long m, long long n, long long k) { \
        multiply<Format, correct, nearest>(a, b, c, d, m, n, k);                                           \
    }

KERNEL(fp16_plain_rz, Fp16, false, false)
KERNEL(fp16_plain_rn, Fp16, false, true)
KERNEL(fp16_corrected_rz, Fp16, true, false)
KERNEL(fp16_corrected_rn, Fp16, true, true)

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
struct Tf32 {
    using Stored = float;
    using Operand = wmma::precision::tf32;
    static constexpr int STEP = 8;
    static constexpr float SCALE = 1.0f;
    static __device__ Stored narrow(float value) { return wmma::__float_to_tf32(value); }
    static __device__ float widen(Stored value) { return value; }
};

KERNEL(tf32_plain_rz, Tf32, false, false)
KERNEL(tf32_plain_rn, Tf32, false, true)
KERNEL(tf32_corrected_rz, Tf32, true, false)
KERNEL(tf32_corrected_rn, Tf32, true, true)
#endif

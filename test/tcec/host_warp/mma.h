// WMMA with an A100's arithmetic, for finite values. The lanes' shares of an accumulator are
// scrambled and the operands' elements are private, so a kernel that guesses a layout fails.
#pragma once
#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "cuda_fp16.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
namespace precision { struct tf32; }
enum layout_t { mem_row_major };

template <class Use, int M, int N, int K, class Type, class Layout = void>
struct fragment {
    static constexpr int rows = std::is_same_v<Use, matrix_a> ? M : K, columns = std::is_same_v<Use, matrix_a> ? K : N;
    float whole_tile[rows][columns];
};

template <int K>
struct fragment<accumulator, 16, 16, K, float> {
    static constexpr int num_elements = 8;
    float x[num_elements];
};

template <int K> using Sum = fragment<accumulator, 16, 16, K, float>;

inline int cell(int element) { return (threadIdx.x % 32 * 8 + element) * 37 % 256; }

// The hardware wants 32-byte alignment, and rows a multiple of 16 bytes apart.
template <class Stored> void require_aligned(const Stored *memory, unsigned leading) {
    if (std::uintptr_t(memory) % 32 || leading * sizeof(Stored) % 16) std::abort();
}

inline float __float_to_tf32(float value) {
    return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000) & 0xffffe000);
}

template <int K> void fill_fragment(Sum<K> &sum, float value) { std::fill_n(sum.x, 8, value); }

template <int K> void load_matrix_sync(Sum<K> &sum, const float *memory, unsigned leading, layout_t) {
    require_aligned(memory, leading);
    for (int e = 0; e < 8; e++) sum.x[e] = memory[cell(e) / 16 * leading + cell(e) % 16];
}

template <int K> void store_matrix_sync(float *memory, const Sum<K> &sum, unsigned leading, layout_t) {
    require_aligned(memory, leading);
    for (int e = 0; e < 8; e++) memory[cell(e) / 16 * leading + cell(e) % 16] = sum.x[e];
}

template <class Operand, class Stored> void load_matrix_sync(Operand &operand, const Stored *memory, unsigned leading) {
    require_aligned(memory, leading);
    for (int i = 0; i < Operand::rows; i++)
        for (int j = 0; j < Operand::columns; j++) operand.whole_tile[i][j] = memory[i * leading + j];
}

template <int K, class Left, class Right> void mma_sync(Sum<K> &d, const Left &a, const Right &b, const Sum<K> &c) {
    const int length = K / 2, least = K == 16 ? -14 : -126;
    for (int e = 0; e < 8; e++) {
        const int i = cell(e) / 16, j = cell(e) % 16;
        double sum = c.x[e];
        for (int first = 0; first < K; first += length) {
            int top = sum ? std::max(std::ilogb(sum), -126) : -132;
            for (int p = first; p < first + length; p++)
                if (float x = a.whole_tile[i][p], y = b.whole_tile[p][j]; x && y)
                    top = std::max(top, std::max(std::ilogb(x), least) + std::max(std::ilogb(y), least));
            long long units = std::ldexp(sum, 24 - top);
            for (int p = first; p < first + length; p++)
                units += (long long)std::ldexp(double(a.whole_tile[i][p]) * b.whole_tile[p][j], 24 - top);
            const double exact = std::ldexp(double(units), top - 24);
            const float nearest = exact;
            sum = std::abs(nearest) > std::abs(exact) ? std::nextafter(nearest, 0.0f) : nearest;
        }
        d.x[e] = sum;
    }
}

}  // namespace nvcuda::wmma

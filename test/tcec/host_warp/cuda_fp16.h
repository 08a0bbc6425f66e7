// Just enough of CUDA to run tcec.cu on a CPU: each CUDA thread is a thread of the host.
#pragma once
#include <barrier>
#include <cmath>
#include <thread>
#include <vector>

#define __device__
#define __global__
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one after another
#define __align__(bytes) __attribute__((aligned(bytes)))

struct Index { unsigned x; };
inline thread_local Index threadIdx, blockIdx;
inline thread_local std::barrier<> *block_barrier, *warp_barrier;
inline void __syncthreads() { block_barrier->arrive_and_wait(); }
inline void __syncwarp() { warp_barrier->arrive_and_wait(); }

#ifdef __aarch64__
using __half = __fp16;
#else
using __half = _Float16;
#endif
inline __half __float2half_rn(float value) { return __half(value); }
inline float __half2float(__half value) { return value; }

using Kernel = void (*)(const float *, const float *, const float *, float *, long long, long long, long long);

extern "C" void launch(Kernel kernel, unsigned blocks, unsigned threads, const float *a, const float *b,
                       const float *c, float *d, long long m, long long n, long long k) {
    std::barrier<> block(threads);
    std::vector<std::unique_ptr<std::barrier<>>> warps;
    for (unsigned warp = 0; warp < threads / 32; warp++) warps.push_back(std::make_unique<std::barrier<>>(32));
    std::vector<std::jthread> team;
    for (unsigned thread = 0; thread < threads; thread++)
        team.emplace_back([=, &block, &warps] {
            threadIdx.x = thread, block_barrier = &block, warp_barrier = warps[thread / 32].get();
            for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
                kernel(a, b, c, d, m, n, k);
                __syncthreads();
            }
        });
}

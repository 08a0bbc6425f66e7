// Each thread has a counter of its own, but they lie in one cache line.
// obstacle: false sharing
// build: -O2 -fopenmp
// mended: -O2 -fopenmp -DMENDED
// threads: 2
#include <omp.h>
#include <stdio.h>
#ifdef MENDED
enum { APART = 16 };
#else
enum { APART = 1 };
#endif
_Alignas(128) long hits[64 * APART];

int main(void) {
#pragma omp parallel
    {
        long *own = hits + APART * omp_get_thread_num();
        for (long i = 0; i < 20000000; i++)
            __atomic_fetch_add(own, i % 2, __ATOMIC_RELAXED);
    }
    printf("%ld\n", hits[0]);
}

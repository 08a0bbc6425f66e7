/* Fortran has no prefetch. The build inlines these into the modules that ask for it. */
#include <stdint.h>

/* Each such module keeps a copy, so it is weak. The compiler must not know, or it would not inline it. */
__asm__(".weak objblas_prefetch, objblas_prefetch_to_l1");

/* Into L2. An address outside every array is harmless. */
void objblas_prefetch(int64_t address) { __builtin_prefetch((const void *)address, 0, 2); }

void objblas_prefetch_to_l1(int64_t address) { __builtin_prefetch((const void *)address, 0, 3); }

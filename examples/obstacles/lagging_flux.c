// Its first statement needs what its second stored an iteration before, so it stays scalar.
// obstacle: scalar
// build: -O3 -march=native
// mended: -O3 -march=native -DMENDED
#include <stdio.h>
enum { N = 1200 };
float flux[N], change[N], speed[N], mass[N];

__attribute__((noipa)) void advect(void) {
#ifdef MENDED
    for (int i = 1; i < N; i++) flux[i] = speed[i] * mass[i];
    for (int i = 1; i < N; i++) change[i] = flux[i - 1] - mass[i];
#else
    for (int i = 1; i < N; i++) {
        change[i] = flux[i - 1] - mass[i];
        flux[i] = speed[i] * mass[i];
    }
#endif
}

int main(void) {
    for (int i = 0; i < N; i++) speed[i] = i % 5, mass[i] = i % 3;
    for (int round = 0; round < 600000; round++) advect();
    printf("%g\n", change[8]);
}

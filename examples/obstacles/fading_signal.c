// The signal decays into subnormal numbers, and stays there.
// obstacle: subnormals
// build: -O2
// mended: -O2 -ffast-math
#include <stdio.h>
enum { N = 1000 };
double level[N];

__attribute__((noipa)) void fade(int n, double factor) {
    for (int i = 0; i < n; i++)
        level[i] = level[i] * factor * factor * factor;
}

int main(void) {
    for (int i = 0; i < N; i++) level[i] = 1e-300;
    for (int round = 0; round < 50000; round++) fade(N, 0.9);
    printf("%d\n", level[7] < 1e-300);
}

// It calls exp for one number at a time.
// obstacle: math calls
// build: -O2 -lm
// mended: -O3 -march=native -ffast-math -lm
#include <math.h>
#include <stdio.h>
enum { N = 2000 };
double energy[N], weight[N];

__attribute__((noipa)) void weigh(double temperature) {
    for (int i = 0; i < N; i++)
        weight[i] = exp(temperature * energy[i]);
}

int main(void) {
    for (int i = 0; i < N; i++) energy[i] = -0.001 * i;
    for (int round = 0; round < 50000; round++) weigh(1 + 1e-6 * round);
    printf("%.6g\n", weight[7]);
}

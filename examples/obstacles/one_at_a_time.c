// At -O2, GCC does not vectorise a loop whose length it does not know.
// obstacle: scalar
// build: -O2
// mended: -O3 -march=native
#include <stdio.h>
enum { N = 1024 };
_Alignas(64) double x[N], y[N];

__attribute__((noipa)) void evaluate(int n) {
    for (int i = 0; i < n; i++)
        y[i] = ((((0.1 * x[i] + 0.2) * x[i] + 0.3) * x[i] + 0.4) * x[i] + 0.5) * x[i] + 0.6;
}

int main(void) {
    for (int i = 0; i < N; i++) x[i] = 1.0 / (i + 1);
    for (int round = 0; round < 400000; round++) evaluate(N);
    printf("%g\n", y[7]);
}

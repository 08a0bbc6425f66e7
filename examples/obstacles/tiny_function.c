// It calls a function of a few instructions for each number, as if from another file.
// obstacle: calls
// build: -O3 -march=native
// mended: -O3 -march=native -DMENDED
#include <stdio.h>
enum { N = 2000 };
float celsius[N], fahrenheit[N];

#ifndef MENDED
__attribute__((noipa))
#endif
static float converted(float degrees) { return 1.75f * degrees + 32; }

__attribute__((noipa)) void convert(void) {
    for (int i = 0; i < N; i++)
        fahrenheit[i] = converted(celsius[i]);
}

int main(void) {
    for (int i = 0; i < N; i++) celsius[i] = i % 100;
    for (int round = 0; round < 150000; round++) convert();
    printf("%g\n", fahrenheit[7]);
}

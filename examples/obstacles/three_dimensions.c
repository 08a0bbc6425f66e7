// The inner loop has three trips, but the compiler does not know that.
// obstacle: short loop
// build: -O2
// mended: -O2 -DMENDED
#include <stdio.h>
enum { N = 500 };
double position[3 * N], velocity[3 * N];

__attribute__((noipa)) void move(int dimensions) {
#ifdef MENDED
    dimensions = 3;
#endif
    for (int i = 0; i < N; i++)
#ifdef MENDED
#pragma GCC unroll 3
#endif
        for (int axis = 0; axis < dimensions; axis++)
            position[dimensions * i + axis] += 0.5 * velocity[dimensions * i + axis];
}

int main(void) {
    for (int i = 0; i < 3 * N; i++) velocity[i] = i;
    for (int round = 0; round < 400000; round++) move(3);
    printf("%g\n", position[7]);
}

// Whether a particle has left the box is a toss of a coin, so the CPU guesses wrongly.
// obstacle: branches
// build: -O3 -march=native
// mended: -O3 -march=native -DMENDED
#include <stdio.h>
#include <stdlib.h>
enum { N = 100000 };
float height[N];
int escaped[N];

__attribute__((noipa)) int list_escaped(float ceiling) {
    int count = 0;
    for (int i = 0; i < N; i++) {
#ifdef MENDED
        escaped[count] = i;
        count += height[i] > ceiling;
#else
        if (height[i] > ceiling)
            escaped[count++] = i;
#endif
    }
    return count;
}

int main(void) {
    long total = 0;
    for (int i = 0; i < N; i++) height[i] = rand() % 1000;
    for (int round = 0; round < 1500; round++) total += list_escaped(480 + round % 40);
    printf("%ld\n", total);
}

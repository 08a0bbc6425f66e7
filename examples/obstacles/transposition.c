// One array is walked along its rows and one down its columns, whichever loop is inside.
// obstacle: stride
// build: -O3 -march=native
// mended: -O3 -march=native -DMENDED
#include <stdio.h>
#ifdef MENDED
enum { N = 1600, TILE = 32 };
#else
enum { N = 1600, TILE = N };
#endif
double field[N][N], turned[N][N];

__attribute__((noipa)) void turn(int top, int left) {
    for (int i = top; i < top + TILE; i++)
        for (int j = left; j < left + TILE; j++)
            turned[i][j] = 2 * field[j][i];
}

int main(void) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) field[i][j] = i - j;
    for (int round = 0; round < 60; round++)
        for (int top = 0; top < N; top += TILE)
            for (int left = 0; left < N; left += TILE) turn(top, left);
    printf("%g\n", turned[7][9]);
}

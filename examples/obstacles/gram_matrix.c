// It reads a matrix down its columns again and again. A swap would make a chain of sums.
// obstacle: stride
// build: -O3 -march=native
// mended: -O3 -march=native -DMENDED
#include <stdio.h>
enum { N = 700 };
double samples[N][N], copy[N][N], gram[N][N];

__attribute__((noipa)) void products(int n, double (*out)[n], double (*in)[n]) {
#ifdef MENDED
    for (int j = 0; j < n; j++)
        for (int k = 0; k < n; k++) copy[k][j] = in[j][k];
#endif
    for (int i = 0; i < n; i++)
        for (int k = 0; k < n; k++)
            for (int j = 0; j < n; j++)
#ifdef MENDED
                out[i][j] += in[i][k] * copy[k][j];
#else
                out[i][j] += in[i][k] * in[j][k];
#endif
}

int main(void) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) samples[i][j] = (i + j) % 5;
    for (int round = 0; round < 2; round++) products(N, gram, samples);
    printf("%g\n", gram[7][9]);
}

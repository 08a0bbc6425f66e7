// It learns its length only at its end, so it takes one character at a time.
// obstacle: scalar
// build: -O3 -march=native
// mended: -O3 -march=native -DMENDED
#include <stdio.h>
#include <string.h>
enum { N = 10000 };
char genome[N + 1];

__attribute__((noipa)) int count_guanine(const char *bases) {
    int count = 0;
#ifdef MENDED
    for (long i = 0, length = strlen(bases); i < length; i++)
#else
    for (long i = 0; bases[i]; i++)
#endif
        count += bases[i] == 'G';
    return count;
}

int main(void) {
    long total = 0;
    for (int i = 0; i < N; i++) genome[i] = "ACGT"[i * i % 7 % 4];
    for (int round = 0; round < 100000; round++) total += count_guanine(genome);
    printf("%ld\n", total);
}

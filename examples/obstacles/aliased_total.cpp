// The total may be one of the values, for all that the compiler knows, so it lives in memory.
// obstacle: dependency
// build: -O2
// mended: -O2 -DMENDED
#include <cstdio>
#include <vector>

__attribute__((noipa)) void smooth(const std::vector<double> &values, std::vector<double> &totals, std::vector<double> &seen) {
#ifdef MENDED
    double total = totals[0];
#else
    double &total = totals[0];
#endif
    for (size_t i = 0; i < values.size(); i++) {
        total += values[i];
        seen[i] = total;
    }
    totals[0] = total;
}

int main() {
    std::vector<double> values(1000, 0.5), totals(1), seen(1000);
    for (int round = 0; round < 100000; round++) smooth(values, totals, seen);
    std::printf("%g\n", seen.back());
}

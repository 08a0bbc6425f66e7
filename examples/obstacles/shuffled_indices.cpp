// The indices are in no order, so each fetches a line for one number.
// obstacle: miss latency
// build: -O2
// mended: -O2 -DMENDED
#include <algorithm>
#include <cstdio>
#include <vector>
constexpr int count = 1 << 19;

int main() {
    std::vector<long> values(count, 1);
    std::vector<int> indices(count);
    for (int i = 0; i < count; i++) indices[i] = i * 40503u % count;
#ifdef MENDED
    std::sort(indices.begin(), indices.end());
#endif
    long total = 0;
    for (int round = 0; round < 600; round++)
        for (int index : indices)
            total += values[index];
    std::printf("%ld\n", total);
}

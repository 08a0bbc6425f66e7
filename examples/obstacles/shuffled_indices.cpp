// The indices are in no order, so each fetches a line for one number.
// obstacle: indirect
// build: -O2
// mended: -O2 -DMENDED
#include <algorithm>
#include <cstdio>
#include <vector>
constexpr int count = 1 << 21;

int main() {
    std::vector<double> values(count, 1);
    std::vector<int> indices(count);
    for (int i = 0; i < count; i++) indices[i] = i * 40503u % count;
#ifdef MENDED
    std::sort(indices.begin(), indices.end());
#endif
    for (int round = 0; round < 300; round++)
        for (int index : indices)
            values[index] = 0.5 * values[index] + 1;
    std::printf("%g\n", values[7]);
}

// Its shapes come in no order, so the CPU cannot tell which function each call leads to.
// obstacle: branches
// build: -O3 -march=native
// mended: -O3 -march=native -DMENDED
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

struct Shape {
    int corners;
    long (*edges)(long);
};

long of_triangle(long size) { return 3 * size; }
long of_square(long size) { return 4 * size; }
long of_hexagon(long size) { return 6 * size; }

__attribute__((noipa)) long perimeters(const Shape *shapes, int count, long size) {
    long sum = 0;
    for (int i = 0; i < count; i++)
        sum += shapes[i].edges(size);
    return sum;
}

int main() {
    const Shape kinds[] = {{3, of_triangle}, {4, of_square}, {6, of_hexagon}};
    std::vector<Shape> shapes(50000);
    for (Shape &shape : shapes) shape = kinds[rand() % 3];
#ifdef MENDED
    std::sort(shapes.begin(), shapes.end(), [](Shape a, Shape b) { return a.corners < b.corners; });
#endif
    long total = 0;
    for (int size = 0; size < 1500; size++) total += perimeters(shapes.data(), shapes.size(), size);
    printf("%ld\n", total);
}

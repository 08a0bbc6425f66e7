// It needs one field of each structure, and fetches them all.
// obstacle: stride
// build: -O2
// mended: -O2 -DMENDED
#include <cstdio>
#include <vector>
constexpr int count = 1000000;

#ifdef MENDED
struct Particle { double heat; }; // the other fields have arrays of their own
#else
struct Particle { double heat, position[3], velocity[3], mass; };
#endif

int main() {
    std::vector<Particle> particles(count);
    for (int round = 0; round < 500; round++)
        for (Particle &particle : particles)
            particle.heat = 0.5 * particle.heat + 1;
    std::printf("%g\n", particles[7].heat);
}

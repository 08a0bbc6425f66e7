/* Loops of one x86-64 instruction each, for its latency or its rate. Fortran cannot name an
   instruction, so these are assembly. A call runs `steps` steps of 96 instructions, or elements. */
#include <stdint.h>

static const double doubles[8] __attribute__((aligned(64))) = {1.000000123, 1.000000123, 1.000000123, 1.000000123,
                                                               1.000000123, 1.000000123, 1.000000123, 1.000000123};
static const float floats[16] __attribute__((aligned(64))) = {[0 ... 15] = 1.0001234f};
static const double subnormal[2] __attribute__((aligned(16))) = {1e-310, 1e-310};
static const int32_t indices[16] __attribute__((aligned(64))) = {0, 37, 11, 90, 53, 24, 75, 66};

#define TWELVE(text) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" text "\n.endr\n"
/* %1 is memory to use, which starts with its own address. %2 has the operands, and %3 indices. */
#define PROBE(name, operands, before, step, after) \
    void name(long steps) { \
        uint64_t memory[128] __attribute__((aligned(64))) = {(uint64_t)memory}; \
        __asm__ volatile("mov %1, %%rax\n" before "\n.p2align 6\n1: .rept 8\n" step "\n.endr\ndec %0\njnz 1b\n" after \
                         : "+r"(steps) : "r"(memory), "r"(operands), "r"(indices) \
                         : "rax", "rdx", "memory", "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", \
                           "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13"); \
    }
#define LOADED "movaps (%2), %%xmm12\n" TWELVE("movaps (%2), %%xmm\\n")
#define SSE(name, operands, instruction) PROBE(name, operands, LOADED, TWELVE(instruction), "")
#define AVX(name, operands, size, instruction) \
    PROBE(name, operands, "vmovaps (%2), %%" size "mm12", TWELVE(instruction), "vzeroupper")

/* Latencies: each instruction waits for the one before. */
SSE(integer_latency, doubles, "add %1, %%rax")
SSE(integer_multiply_latency, doubles, "imul %1, %%rax")
SSE(load_latency, doubles, "mov (%%rax), %%rax")
SSE(integer_forward_latency, doubles, "mov %%rax, 8(%1); mov 8(%1), %%rax")
SSE(forward_latency, doubles, "movsd %%xmm0, 8(%1); movsd 8(%1), %%xmm0")
SSE(atomic_latency, doubles, "lock addq $1, 8(%1)")
SSE(shuffle_latency, doubles, "shufpd $1, %%xmm0, %%xmm0")
SSE(add_latency, doubles, "addsd %%xmm12, %%xmm0")
SSE(multiply_latency, doubles, "mulsd %%xmm12, %%xmm0")
SSE(divide_latency, doubles, "divsd %%xmm12, %%xmm0")
PROBE(fma_latency, doubles, LOADED, TWELVE("vfmadd231sd %%xmm12, %%xmm12, %%xmm0"), "")

/* Rates: the instructions are independent. */
PROBE(any, doubles, "", TWELVE("nopl 1(%%rax)"), "")
SSE(load, doubles, "movsd 8*\\n(%1), %%xmm\\n")
SSE(store, doubles, "movsd %%xmm12, 8*\\n(%1)")
SSE(add, doubles, "addsd %%xmm12, %%xmm\\n")
SSE(multiply, doubles, "mulsd %%xmm12, %%xmm\\n")
SSE(add_and_multiply, doubles, ".if \\n & 1; addsd %%xmm12, %%xmm\\n; .else; mulsd %%xmm12, %%xmm\\n; .endif")
PROBE(subnormal_multiply, subnormal, "movaps (%2), %%xmm12; mov $3, %%eax; cvtsi2sd %%eax, %%xmm13",
      TWELVE("movaps %%xmm12, %%xmm\\n; mulsd %%xmm13, %%xmm\\n"), "")
SSE(indexed_load, doubles, "movslq 4*\\n(%3), %%rdx; movsd (%1,%%rdx,8), %%xmm\\n")
PROBE(gather_32, doubles, "vmovdqa (%3), %%xmm12",
      ".irp n,0,1,2\nvpcmpeqd %%ymm13, %%ymm13, %%ymm13; vpxor %%xmm\\n, %%xmm\\n, %%xmm\\n\n"
      "vgatherdpd %%ymm13, (%1,%%xmm12,8), %%ymm\\n\n.endr", "vzeroupper")

/* Products of small integers, summed in 32 bits. Those of bytes are first summed in 16. */
#define SUM "vpaddd %%ymm13, %%ymm\\n, %%ymm\\n"
AVX(int16_products, doubles, "y", "vpmaddwd %%ymm12, %%ymm12, %%ymm13; " SUM)
AVX(int8_products, doubles, "y", "vpmaddubsw %%ymm12, %%ymm12, %%ymm13; vpmaddwd %%ymm12, %%ymm13, %%ymm13; " SUM)

/* A branch on a random bit, so that half are mispredicted. The numbers go on from call to call. */
static uint64_t seed = 1;
void random_branch(long steps) {
    __asm__ volatile(".p2align 6\n1: .rept 96\nimul %2, %1; add $1, %1; js 2f; nop; 2:\n.endr\ndec %0\njnz 1b"
                     : "+r"(steps), "+r"(seed) : "r"(6364136223846793005) : "cc");
}

/* Loads from random lines of `memory`, which holds zeros. Each address waits for the load before.
   `lines` is a power of two, and every one comes in turn. */
void chase(long steps, const char *memory, uint64_t lines) {
    uint64_t line = seed;
    for (long load = 0; load < 96 * steps; load++) {
        line = (line * 6364136223846793005 + 1) & (lines - 1);
        line += *(const volatile uint64_t *)(memory + 64 * (line ^ line >> 7));
    }
    seed = line;
}

/* The divider, by the bytes of a vector. */
#define DIVIDER(name, operands, operation, letter) \
    SSE(name, operands, "movaps %%xmm12, %%xmm\\n; " operation "s" letter " %%xmm12, %%xmm\\n") \
    SSE(name##_16, operands, "movaps %%xmm12, %%xmm\\n; " operation "p" letter " %%xmm12, %%xmm\\n") \
    AVX(name##_32, operands, "y", "vmovaps %%ymm12, %%ymm\\n; " WIDE(operation, letter, "y")) \
    AVX(name##_64, operands, "z", "vmovaps %%zmm12, %%zmm\\n; " WIDE(operation, letter, "z"))
#define WIDE(operation, letter, size) \
    ".ifc " operation ",div; vdivp" letter " %%" size "mm12, %%" size "mm12, %%" size "mm\\n;" \
    ".else; vsqrtp" letter " %%" size "mm12, %%" size "mm\\n; .endif"
DIVIDER(divide_fp64, doubles, "div", "d")
DIVIDER(divide_fp32, floats, "div", "s")
DIVIDER(root_fp64, doubles, "sqrt", "d")
DIVIDER(root_fp32, floats, "sqrt", "s")

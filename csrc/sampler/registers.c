#include "registers.h"

struct registers registers_for_unwinding(const mcontext_t *state) {
    struct registers registers;
#ifdef __aarch64__
    for (int number = 0; number < STACK_POINTER; number++)
        registers.values[number] = state->regs[number];
    registers.values[STACK_POINTER] = state->sp;
    registers.known = UINT32_MAX;
    registers.address = state->pc;
#else
    static const int order[16] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                  REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                  REG_R12, REG_R13, REG_R14, REG_R15};
    for (int number = 0; number < 16; number++)
        registers.values[number] = state->gregs[order[number]];
    registers.known = UINT16_MAX;
    registers.address = state->gregs[REG_RIP];
#endif
    return registers;
}

int read_registers(const mcontext_t *state, struct snapshot *snapshot) {
#ifdef __x86_64__
    static const int order[16] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                  REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                  REG_R12, REG_R13, REG_R14, REG_R15};
    const int has_met_a_subnormal = state->fpregs && state->fpregs->mxcsr & 2;
    for (int number = 0; number < 16; number++) {
        snapshot->registers[number] = state->gregs[order[number]];
        if (!has_met_a_subnormal)
            continue;
        const uint32_t low = state->fpregs->_xmm[number].element[0];
        const uint32_t high = state->fpregs->_xmm[number].element[1];
        const int is_subnormal_double = !(high & 0x7FF00000) && (high << 1 | low) != 0;
        const int is_subnormal_float = !(low & 0x7F800000) && (low << 1) != 0;
        snapshot->subnormal_doubles |= is_subnormal_double << number;
        snapshot->subnormal_floats |= is_subnormal_float << number;
    }
    return 1;
#else
    return 0;
#endif
}

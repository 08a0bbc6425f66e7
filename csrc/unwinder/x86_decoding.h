/* Enough of an x86-64 decoder to step over any instruction, and to see what moves the stack. */
#pragma once
#include "../common/memory.h"

enum { TWO_BYTE = 0x100, VECTOR = 0x400 }; /* added to an opcode that is not of one byte */
enum { NO_REGISTER = -1 };

/* Registers have the CPU's own numbers here, and not DWARF's. */
struct instruction {
    uint64_t next; /* the following one's address */
    int opcode;
    int is_wide;         /* its operands have 64 bits */
    int opcode_register; /* as in a push */
    int reg;             /* the first operand, or more of the opcode */
    int direct;          /* the second operand, if that is a register */
    int base;            /* of the second, if that is in memory at base + displacement */
    int is_relative;     /* or if that is in memory, relative to the instruction */
    int64_t displacement;
    int64_t immediate;
};

/* Returns 0 for bytes that are no instruction. */
int decode(struct reader *reader, uint64_t address, struct instruction *instruction);

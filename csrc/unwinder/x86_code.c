#include "machine_code.h"
#include "x86_decoding.h"

enum { RSP = 4, RBP = 5, GENERAL_REGISTERS = 16 };
enum { MOST_STEPS = 20000, ATTEMPTS = 4, BRANCH_SLOTS = 509, MOST_VISITS = 8 };
enum { LONGEST_PROLOGUE = 48 }; /* instructions */

enum opcode {
    PUSH = 0x50,
    POP = 0x58,
    PUSH_32_BITS = 0x68,
    PUSH_8_BITS = 0x6A,
    ARITHMETIC_32_BITS = 0x81, /* these two take an immediate, and `reg` says what they do */
    ARITHMETIC_8_BITS = 0x83,
    STORE = 0x89,
    LOAD = 0x8B,
    LEA = 0x8D,
    RETURN = 0xC3,
    LEAVE = 0xC9,
    CALL = 0xE8,
    JUMP = 0xE9,
    SHORT_JUMP = 0xEB,
    INDIRECT = 0xFF, /* `reg` says what it does */
};
enum { ADD = 0, AND = 4, SUBTRACT = 5, COMPARE = 7 };
enum { INDIRECT_CALL = 2, INDIRECT_JUMP = 4, INDIRECT_PUSH = 6 };

static const uint8_t dwarf_numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};

/* A register's value, in terms of the registers at the start of the path. */
struct value {
    struct rule rule;
    int32_t addend;
};

struct path {
    struct value registers[GENERAL_REGISTERS];
    uint64_t address;
    int attempt;
    uint8_t visits[BRANCH_SLOTS];
};

static const struct value unknown = {{.kind = UNKNOWN}};

static struct value plus(struct value value, int64_t amount) {
    value.addend += amount;
    return value;
}

/* Where the stack pointer was itself loaded, a slot is relative to that. as_rule() settles it. */
static struct value loaded(const struct path *path, int base, int64_t displacement) {
    if (base == NO_REGISTER)
        return unknown;
    const struct value address = plus(path->registers[base], displacement);
    if (address.rule.kind == SUM)
        return (struct value){{address.addend, LOADED, address.rule.base}};
    if (address.rule.kind == LOADED && base == RSP)
        return (struct value){{address.addend, LOADED, CFA}};
    return unknown;
}

static void pop(struct path *path, int target) {
    const struct value value = loaded(path, RSP, 0);
    path->registers[RSP].addend += 8;
    path->registers[target] = value;
}

static int is_push(const struct instruction *instruction) {
    const int opcode = instruction->opcode;
    return (opcode & ~7) == PUSH || opcode == PUSH_8_BITS || opcode == PUSH_32_BITS ||
           (opcode == INDIRECT && instruction->reg == INDIRECT_PUSH);
}

static int is_call(const struct instruction *instruction) {
    return instruction->opcode == CALL ||
           (instruction->opcode == INDIRECT && instruction->reg % 8 == INDIRECT_CALL);
}

static int is_branch(const struct instruction *instruction) {
    return instruction->opcode >> 4 == 0x7 || instruction->opcode >> 4 == (TWO_BYTE + 0x80) >> 4;
}

static int has_immediate_arithmetic(const struct instruction *instruction) {
    return instruction->opcode == ARITHMETIC_8_BITS || instruction->opcode == ARITHMETIC_32_BITS;
}

/* The register that an add, a subtraction or a logical instruction of two operands changes. */
static int arithmetic_target(const struct instruction *instruction) {
    const int opcode = instruction->opcode;
    if (opcode >= 8 * COMPARE || opcode % 8 > 3)
        return NO_REGISTER;
    return opcode & 2 ? instruction->reg : instruction->direct;
}

static void apply_immediate(struct path *path, const struct instruction *instruction) {
    struct value *target = path->registers + instruction->direct;
    if (instruction->reg == ADD)
        *target = plus(*target, instruction->immediate);
    else if (instruction->reg == SUBTRACT)
        *target = plus(*target, -instruction->immediate);
    else if (instruction->reg != COMPARE)
        *target = unknown;
}

/* Other changes do not matter. A function undoes them all with these before it returns. */
static void apply(struct path *path, const struct instruction *instruction) {
    struct value *registers = path->registers;
    const int opcode = instruction->opcode;
    const int direct = instruction->direct;
    const int base = instruction->base;
    if (is_push(instruction)) {
        registers[RSP].addend -= 8;
    } else if ((opcode & ~7) == POP) {
        pop(path, instruction->opcode_register);
    } else if (opcode == LEAVE) {
        registers[RSP] = registers[RBP];
        pop(path, RBP);
    } else if (!instruction->is_wide) {
        return;
    } else if (opcode == STORE && direct != NO_REGISTER) {
        registers[direct] = registers[instruction->reg];
    } else if (opcode == LOAD && direct != NO_REGISTER) {
        registers[instruction->reg] = registers[direct];
    } else if (opcode == LOAD) {
        registers[instruction->reg] = loaded(path, base, instruction->displacement);
    } else if (opcode == LEA && base != NO_REGISTER) {
        registers[instruction->reg] = plus(registers[base], instruction->displacement);
    } else if (opcode == LEA) {
        registers[instruction->reg] = unknown;
    } else if (has_immediate_arithmetic(instruction) && direct != NO_REGISTER) {
        apply_immediate(path, instruction);
    } else if (arithmetic_target(instruction) != NO_REGISTER) {
        registers[arithmetic_target(instruction)] = unknown;
    }
}

/* The first attempt takes every branch forward, which is the shortest way through a large kernel.
   It stops at a call, which may never return. Later ones prefer to fall through, as the usual path
   does. A branch that is met again goes the other way, and so a loop is left. */
static uint64_t after_branch(struct path *path, const struct instruction *instruction) {
    const int visits = path->visits[instruction->next % BRANCH_SLOTS]++;
    if (visits >= MOST_VISITS)
        return 0;
    const int prefers_jumping = path->attempt == 0 && instruction->immediate > 0;
    const int jumps = prefers_jumping != visits % 2;
    return instruction->next + (jumps ? instruction->immediate : 0);
}

/* Returns whether it came to a return, or to a jump into a library, which leaves the same stack. */
static int follow_to_return(struct reader *reader, struct path *path) {
    struct instruction instruction;
    for (int step = 0; step < MOST_STEPS && decode(reader, path->address, &instruction); step++) {
        const int opcode = instruction.opcode;
        if (opcode == RETURN)
            return 1;
        if (opcode == INDIRECT && instruction.reg % 8 == INDIRECT_JUMP)
            return instruction.is_relative;
        if (is_call(&instruction) && path->attempt == 0)
            return 0;
        apply(path, &instruction);
        path->address = instruction.next;
        if (opcode == JUMP || opcode == SHORT_JUMP)
            path->address += instruction.immediate;
        else if (is_branch(&instruction))
            path->address = after_branch(path, &instruction);
    }
    return 0;
}

static struct rule as_rule(struct value value, int32_t cfa_addend) {
    struct rule rule = value.rule;
    if (rule.kind == SUM)
        rule.offset = value.addend;
    else if (value.addend)
        rule.kind = UNKNOWN;
    else if (rule.base == CFA)
        rule.offset -= cfa_addend;
    else if (rule.kind == LOADED && rule.base == STACK_POINTER && rule.offset < 0)
        rule.kind = UNCHANGED; /* the path both saved it and restored it */
    return rule;
}

static int fill_row(const struct path *path, struct row *row) {
    const struct value stack = path->registers[RSP];
    row->cfa = stack.rule;
    row->cfa_addend = stack.addend + 8;
    for (int number = 0; number < GENERAL_REGISTERS; number++)
        for (int index = 0; index < RETURN_ADDRESS; index++)
            if (SAVED_REGISTERS[index] == dwarf_numbers[number])
                row->saved[index] = as_rule(path->registers[number], row->cfa_addend);
    row->saved[RETURN_ADDRESS] = (struct rule){-8, LOADED, CFA};
    return stack.rule.kind != UNKNOWN && stack.rule.base != CFA;
}

int row_from_code(struct reader *reader, uint64_t address, struct row *row) {
    struct path path = {0};
    *row = (struct row){.low = address, .high = address + 1};
    for (; path.attempt < ATTEMPTS; path.attempt++) {
        path.address = address;
        for (int number = 0; number < GENERAL_REGISTERS; number++)
            path.registers[number] = (struct value){{0, SUM, dwarf_numbers[number]}};
        for (int slot = 0; path.attempt == 1 && slot < BRANCH_SLOTS; slot++)
            path.visits[slot] = 0;
        if (follow_to_return(reader, &path) && fill_row(&path, row))
            return 1;
    }
    return 0;
}

uint64_t target_of_call(struct reader *reader, uint64_t return_address) {
    struct instruction instruction;
    const int is_direct = decode(reader, return_address - 5, &instruction) &&
                          instruction.opcode == CALL && instruction.next == return_address;
    return is_direct ? return_address + instruction.immediate : 0;
}

int follows_call(struct reader *reader, uint64_t address) {
    struct instruction instruction;
    for (int length = 2; length <= 7; length++) {
        const int ends_there =
            decode(reader, address - length, &instruction) && instruction.next == address;
        if (ends_there && is_call(&instruction))
            return 1;
    }
    return 0;
}

int read_prologue(struct reader *reader, uint64_t function, struct frame_size *size) {
    struct instruction instruction = {.next = function};
    int has_frame_pointer = 0;
    *size = (struct frame_size){0};
    for (int count = 0; count < LONGEST_PROLOGUE; count++) {
        if (!decode(reader, instruction.next, &instruction) || is_call(&instruction))
            break;
        if (is_branch(&instruction) && has_frame_pointer)
            break;
        const int moves_stack = has_immediate_arithmetic(&instruction) && instruction.direct == RSP;
        if (!has_frame_pointer)
            has_frame_pointer =
                instruction.opcode == STORE && instruction.reg == RSP && instruction.direct == RBP;
        else if (is_push(&instruction))
            size->least += 8;
        else if (moves_stack && instruction.reg == SUBTRACT)
            size->least += instruction.immediate;
        else if (moves_stack && instruction.reg == ADD && instruction.immediate < 0)
            size->least -= instruction.immediate;
        else if (moves_stack && instruction.reg == AND)
            size->slack = -instruction.immediate;
    }
    return has_frame_pointer;
}

/* Code with no unwinding table is not followed on Arm, so a stack breaks off there. */
#include "machine_code.h"

static uint32_t instruction_before(struct reader *reader, uint64_t address) {
    uint32_t instruction;
    read_bytes(reader, address - sizeof instruction, &instruction, sizeof instruction);
    return instruction;
}

static int is_direct_call(uint32_t instruction) {
    return instruction >> 26 == 0x25; /* bl */
}

int follows_call(struct reader *reader, uint64_t address) {
    const uint32_t instruction = instruction_before(reader, address);
    return is_direct_call(instruction) || (instruction & 0xFEFFF000) == 0xD63F0000; /* blr */
}

uint64_t target_of_call(struct reader *reader, uint64_t return_address) {
    const uint32_t instruction = instruction_before(reader, return_address);
    const int64_t distance = (int32_t)(instruction << 6) >> 4;
    return is_direct_call(instruction) ? return_address - 4 + distance : 0;
}

int row_from_code(struct reader *reader, uint64_t address, struct row *row) {
    return 0;
}

int read_prologue(struct reader *reader, uint64_t function, struct frame_size *size) {
    return 0;
}

/* What the machine code itself says of a frame, where the unwinding table is silent. */
#pragma once
#include "../common/memory.h"
#include "rules.h"

/* For code with no table, such as a BLAS's assembly or numba's. It follows the code from `address`
   to a return, and notes what that does to the stack. Returns 0 if it finds none. */
int row_from_code(struct reader *reader, uint64_t address, struct row *row);

/* Whether the instruction before this address is a call. */
int follows_call(struct reader *reader, uint64_t address);

/* Where the call before this address leads, or 0 if it is not a direct one. */
uint64_t target_of_call(struct reader *reader, uint64_t return_address);

struct frame_size {
    uint64_t least; /* bytes from the stack pointer up to the frame pointer */
    uint64_t slack; /* more that aligning the stack may have taken */
};

/* From a function's first instructions. Returns 0 if they do not set a frame pointer. */
int read_prologue(struct reader *reader, uint64_t function, struct frame_size *size);

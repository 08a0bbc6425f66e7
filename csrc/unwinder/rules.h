/* How to get from a frame's registers to its caller's. Registers have DWARF's numbers. */
#pragma once
#include <stdint.h>

/* SAVED_REGISTERS are those that a function keeps for its caller. The last holds the address that
   it returns to. */
#ifdef __aarch64__
enum { REGISTER_COUNT = 32, FRAME_POINTER = 29, STACK_POINTER = 31, SAVED_COUNT = 12 };
static const uint8_t SAVED_REGISTERS[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30};
#else
enum { REGISTER_COUNT = 17, FRAME_POINTER = 6, STACK_POINTER = 7, SAVED_COUNT = 7 };
static const uint8_t SAVED_REGISTERS[] = {3, 6, 12, 13, 14, 15, 16};
#endif

enum { RETURN_ADDRESS = SAVED_COUNT - 1 }; /* an index of SAVED_REGISTERS */

/* As a rule's base: the canonical frame address, which is the caller's stack pointer. */
enum { CFA = 255 };

enum rule_kind {
    UNCHANGED,
    UNDEFINED, /* a return address is so in a thread's first frame */
    UNKNOWN,
    SUM,    /* base + offset */
    LOADED, /* the word at base + offset */
};

struct rule {
    int32_t offset;
    uint8_t kind;
    uint8_t base;
};

/* The rules for a range of instructions. */
struct row {
    uint64_t low;
    uint64_t high;
    uint64_t function; /* its start, or 0 if that is not known */
    struct rule cfa;
    int32_t cfa_addend; /* is added to what that rule gives */
    int32_t is_signal_frame;
    struct rule saved[SAVED_COUNT];
};

struct registers {
    uint64_t values[REGISTER_COUNT];
    uint64_t known; /* a bit for each */
    uint64_t address;
};

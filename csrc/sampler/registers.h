/* The registers of a thread that a sample has interrupted. */
#pragma once
#include "../unwinder/rules.h"
#include "layout.h"
#include <ucontext.h>

struct registers registers_for_unwinding(const mcontext_t *state);

/* Returns 0 on a CPU whose registers no analysis uses. */
int read_registers(const mcontext_t *state, struct snapshot *snapshot);

/* A phase is all that happens under calls of one function. Work outside it goes to context 0.

   A thread that enters it notes where that call's return address lies on the stack. It has left
   once its stack pointer is up there again. Every return and every point after a call looks for
   that, so tail calls, exceptions and longjmp are followed too. entries.S calls the first two. */
#pragma once
#include <stdint.h>

void enter_phase(uint64_t stack);
void leave_phase(void);

/* At each entry of the phase, where only some of its calls are wanted. */
void count_call(void);

/* `change` is 1 at a call of a Python function that is the phase, and -1 at its return. */
void change_python_depth(int change);

/* The context of the line of Python that the thread is now on, or 0. */
void enter_line(uint64_t context);

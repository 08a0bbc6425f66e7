/* Finds the user's lines that a Python thread is on. watcher.py says which code is the user's, and
   gives each line a value. */
#pragma once
#include "memory.h"

enum { MOST_PYTHON_FRAMES = 256 };

/* Among the lines: the frames that are further in belong to a new native call of the interpreter.
 */
enum { INTERPRETER_CALL = 0 };

/* Addresses are numbers here, since they may be another process's. */
struct interpreter {
    int64_t layout;
    int64_t first_instruction; /* its offset in a code object */
    uint64_t codes;            /* a hash table, which only a Python process gets */
    uint64_t main_thread;      /* its state. It is 0 until the frames can be read */
};

extern struct interpreter interpreter; /* this process's */

struct python_reading {
    const struct interpreter *interpreter;
    struct reader *frames; /* which may be half made, or be another thread's and gone */
    struct reader *codes;
    uint64_t stack_low; /* the thread's native stack */
    uint64_t stack_high;
};

/* A function that calls itself directly has only its innermost frame here. */
struct python_stack {
    int count;
    int is_whole;
    uint64_t lines[MOST_PYTHON_FRAMES]; /* the innermost first */
};

/* If the process is CPython, has it run watcher.py just before the user's script. */
void await_python(void);

/* Python's state of that thread, or 0. */
uint64_t find_thread_state(const struct python_reading *reading, uint64_t pthread);

/* Returns whether the thread is on any line that the watcher knows. */
int read_python_stack(const struct python_reading *reading, uint64_t thread_state,
                      struct python_stack *stack);

/* A thread that is on no such line, as a BLAS's worker, gets the stack of the last thread that was.
   Safe in a signal handler. */
void read_own_python_stack(const struct python_reading *reading, struct python_stack *stack);

/* For a trace function, which holds the GIL. It returns 0 at once if the innermost frame is not
   known. Otherwise `own_line` is that frame's. So is `line`, unless the frame is `returning`. */
int find_traced_line(void *thread_state, int returning, uint64_t *own_line, uint64_t *line);

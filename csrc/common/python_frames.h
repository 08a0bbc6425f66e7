/* Finds the user's lines that a Python thread is on. The watcher says which code is the user's, and
   gives each line a value. */
#pragma once
#include "memory.h"

enum { MOST_PYTHON_FRAMES = 256 };

/* Markers among the lines. The frames that are further in belong to a new native call of the
   interpreter; or to a pool's process, while those further out sent it its task. */
enum { INTERPRETER_CALL = 0, POOL_WORKER = 1 };

/* What the watcher knows of a code object, or of a module of PyTorch's. */
enum code_kind {
    UNKNOWN_CODE,
    LINES,       /* it has a value for each instruction */
    MODULE_CALL, /* its first argument is a module */
    MODULE,
    SENT_LINES, /* a pool's loop, with the lines that sent its task */
};

/* Addresses are numbers here, since they may be another process's. */
struct interpreter {
    int64_t layout;
    int64_t first_instruction; /* its offset in a code object */
    int64_t first_local;       /* its offset in a frame */
    uint64_t has_bytecode_copies;
    uint64_t has_modules;
    uint64_t codes;       /* a hash table, which only a Python process gets */
    uint64_t main_thread; /* its state. It is 0 until the frames can be read */
};

extern struct interpreter interpreter; /* this process's */

struct python_reading {
    const struct interpreter *interpreter;
    struct reader *frames; /* which may be half made, or be another thread's and gone */
    struct reader *codes;
    uint64_t stack_low; /* the thread's native stack */
    uint64_t stack_high;
};

/* A function that calls itself directly has only its innermost frame here. So have modules. */
struct python_stack {
    int count;
    int is_whole;
    int has_unknown_module;
    uint64_t lines[MOST_PYTHON_FRAMES]; /* the innermost first */
};

/* If the process is CPython, has it run the watcher just before the user's script. */
void await_python(void);

/* Python's state of that thread, or 0. */
uint64_t find_thread_state(const struct python_reading *reading, uint64_t pthread);

/* Returns whether the thread is on any line that the watcher knows. */
int read_python_stack(const struct python_reading *reading, uint64_t thread_state,
                      struct python_stack *stack);

/* A thread that is on no such line, as a BLAS's worker, gets the stack of the last thread that was.
   Safe in a signal handler. */
void read_own_python_stack(const struct python_reading *reading, struct python_stack *stack);

struct traced_frame {
    enum code_kind kind;
    int is_in_phase;  /* a line of its own is, or one that sent its task */
    uint64_t context; /* of the innermost line and module */
};

/* For a trace function, which holds the GIL. It returns at once if the innermost frame is not
   known. A frame that is `returning` has no part in the context. */
struct traced_frame read_traced_frame(void *thread_state, int returning, uint64_t phase_flag);

/* For a Python program: makes each of the user's lines a context, and counts how often it runs and
   the large blocks that it allocates. */
#include "../common/interposing.h"
#include "../common/python_frames.h"
#include "phases.h"
#include "tallies.h"
#include "thread.h"
#include <stdlib.h>

enum { TRACE_CALL = 0, TRACE_LINE = 2, TRACE_RETURN = 3, LARGE_BLOCK = 128 << 10 };

static void *(*thread_state)(void);

static int trace(void *unused, void *frame, int event, void *argument) {
    if (event != TRACE_CALL && event != TRACE_LINE && event != TRACE_RETURN)
        return 0;
    const struct traced_frame found =
        read_traced_frame(thread_state(), event == TRACE_RETURN, 1 << PHASE_LINE_BIT);
    if (!found.kind)
        return 0;
    if (found.kind == SENT_LINES)
        change_python_depth(found.is_in_phase - this_thread()->first->python_depth);
    else if (found.is_in_phase && event != TRACE_LINE)
        change_python_depth(event == TRACE_CALL ? 1 : -1);
    if (found.context >= plan->contexts)
        return 0;
    enter_line(found.context);
    if (event == TRACE_LINE && found.kind == LINES)
        tallies_in(this_thread(), this_thread()->first->own_context)->executions++;
    return 0;
}

/* The watcher calls this in each Python thread. */
EXPORT void objblas_trace(void) {
    void (*set_trace)(void *, void *) = dlsym(RTLD_DEFAULT, "PyEval_SetTrace");
    thread_state = dlsym(RTLD_DEFAULT, "PyThreadState_Get");
    if (is_counting)
        set_trace(trace, NULL);
}

__attribute__((constructor)) static void start_python(void) {
    await_python();
}

static void note_block(size_t bytes) {
    if (bytes < LARGE_BLOCK || !is_counting)
        return;
    struct thread *own = tallies_in(this_thread(), this_thread()->first->own_context);
    own->fresh_blocks++;
    own->fresh_bytes += bytes;
}

/* An older dlsym itself allocates, and does without if that fails. */
#define ALLOCATE(name, ...)                                                                        \
    ({                                                                                             \
        static __typeof__(name) *next;                                                             \
        static int is_looking;                                                                     \
        if (!next && !is_looking++)                                                                \
            next = dlsym(RTLD_NEXT, #name);                                                        \
        next ? next(__VA_ARGS__) : NULL;                                                           \
    })

EXPORT void *malloc(size_t bytes) {
    note_block(bytes);
    return ALLOCATE(malloc, bytes);
}

EXPORT void *calloc(size_t count, size_t size) {
    note_block(count * size);
    return ALLOCATE(calloc, count, size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t bytes) {
    note_block(bytes);
    return NEXT(aligned_alloc)(alignment, bytes);
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t bytes) {
    note_block(bytes);
    return NEXT(posix_memalign)(block, alignment, bytes);
}

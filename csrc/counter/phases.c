#include "phases.h"
#include "../common/text.h"
#include "contexts.h"
#include "thread.h"
#include <fcntl.h>

static void settle_context(struct thread *first) {
    uint64_t context = first->line_context;
    if (plan->phase_context && !first->phase_stack && !first->python_depth)
        context = 0;
    else if (!context)
        context = plan->phase_context;
    enter_context(context);
    this_thread()->phase_limit = first->phase_stack ? first->phase_stack : UINT64_MAX;
}

static uint64_t begun_calls;

static int is_past_the_last_call(void) {
    return plan->phase_calls && begun_calls > plan->phase_calls;
}

/* The process goes on until objblas ends it, since other ranks may need it to finish their call. */
void count_call(void) {
    if (++begun_calls != plan->phase_calls + 1)
        return;
    leave_phase();
    char path[PATH_MAX];
    JOIN(path, folder, "/done-", decimal(KERNEL(getpid, 0)).digits);
    KERNEL(close, KERNEL(openat, AT_FDCWD, path, O_CREAT | O_WRONLY | O_CLOEXEC, 0600));
}

void enter_phase(uint64_t stack) {
    struct thread *first = this_thread()->first;
    if (is_past_the_last_call())
        return;
    if (stack <= first->phase_stack) /* it is within an outer call already */
        return;
    first->phase_stack = stack;
    first->has_entered_phase = 1;
    settle_context(first);
}

void leave_phase(void) {
    struct thread *first = this_thread()->first;
    first->phase_stack = 0;
    settle_context(first);
}

void change_python_depth(int change) {
    struct thread *first = this_thread()->first;
    first->python_depth += change;
    first->has_entered_phase = 1;
}

void enter_line(uint64_t context) {
    struct thread *first = this_thread()->first;
    first->line_context = context;
    settle_context(first);
}

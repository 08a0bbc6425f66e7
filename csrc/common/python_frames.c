/* Reads CPython's frames without calling into it, so the program runs at its usual speed. Nothing
   is linked against Python, and no version is compiled in: the layouts are tried until one works.
 */
#include "python_frames.h"
#include "interposing.h"
#include "system_calls.h"
#include <stdlib.h>
#include <string.h>

enum { CODE_BITS = 18, CODE_SLOTS = 1 << CODE_BITS };
enum { DEEPEST = 4096, POINTER_TAGS = 7, MOST_THREADS = 1024 };
enum { THREAD_STATE_WORDS = 32 }; /* among which every version has the thread's pthread_t */

/* How a frame shows that native code called it. Any other value is the offset of a flag. */
enum { EVERY_FRAME = -1, MARKER_ON_NATIVE_STACK = -2 };

/* Offsets in bytes. */
static const struct layout {
    int in_thread_state; /* to the frame, or to what holds it */
    int in_holder;       /* negative if there is no holder */
    int code;            /* this and the next two are in a frame */
    int previous;
    int position;
    int position_unit; /* in bytes, for a position that is a number; 0 for a pointer */
    int native_call;
} layouts[] = {
    {72, -1, 0, 8, 56, 0, MARKER_ON_NATIVE_STACK}, /* from 3.13 */
    {56, 0, 0, 8, 56, 0, MARKER_ON_NATIVE_STACK},  /* 3.12 */
    {56, 8, 32, 48, 56, 0, 68},                    /* 3.11 */
    {24, -1, 32, 24, 96, 2, EVERY_FRAME},          /* 3.10 */
    {24, -1, 32, 24, 104, 1, EVERY_FRAME},         /* 3.8 and 3.9 */
};

struct code {
    uint64_t address;
    uint64_t lines; /* the address of a value for each instruction */
    int64_t instructions;
};

struct interpreter interpreter;

static void *(*own_thread_state)(void);
static volatile uint64_t leading_thread;
static void *on_event; /* a Python function */

static const struct python_reading direct_reading = {&interpreter};

static const struct layout *layout_of(const struct python_reading *reading) {
    return layouts + reading->interpreter->layout % (sizeof layouts / sizeof *layouts);
}

/* The address of the slot that has this code, or else of the free one where it would be. */
static uint64_t slot_for(const struct python_reading *reading, uint64_t code) {
    for (uint64_t slot = code * 0x9E3779B97F4A7C15 >> (64 - CODE_BITS);; slot++) {
        const uint64_t address =
            reading->interpreter->codes + slot % CODE_SLOTS * sizeof(struct code);
        const uint64_t held = read_word(reading->codes, address);
        if (!held || held == code)
            return address;
    }
}

static uint64_t innermost_frame(const struct python_reading *reading, uint64_t thread_state) {
    const struct layout *layout = layout_of(reading);
    const uint64_t held = read_word(reading->frames, thread_state + layout->in_thread_state);
    if (!held || layout->in_holder < 0)
        return held;
    return read_word(reading->frames, held + layout->in_holder);
}

static uint64_t previous_frame(const struct python_reading *reading, uint64_t frame) {
    return read_word(reading->frames, frame + layout_of(reading)->previous);
}

/* Returns 0 if the watcher does not know the frame's code. */
static int find_line(const struct python_reading *reading, uint64_t frame, uint64_t *line) {
    const struct layout *layout = layout_of(reading);
    const uint64_t code = read_word(reading->frames, frame + layout->code) & ~POINTER_TAGS;
    const uint64_t slot = slot_for(reading, code);
    if (!read_word(reading->codes, slot))
        return 0;
    const uint64_t lines = read_word(reading->codes, slot + offsetof(struct code, lines));
    const int64_t count = read_word(reading->codes, slot + offsetof(struct code, instructions));
    const uint64_t position = read_word(reading->frames, frame + layout->position);
    int64_t offset = (int32_t)position * layout->position_unit;
    if (!layout->position_unit)
        offset = position - code - reading->interpreter->first_instruction;
    const int is_inside = offset > 0 && offset / 2 < count;
    *line = read_word(reading->codes, lines + (is_inside ? offset / 2 * sizeof *line : 0));
    return 1;
}

/* The innermost that the watcher knows, or 0. */
static uint64_t line_from(const struct python_reading *reading, uint64_t frame) {
    uint64_t line = 0;
    for (int depth = 0; frame && depth < DEEPEST && !find_line(reading, frame, &line); depth++)
        frame = previous_frame(reading, frame);
    return line;
}

static int is_called_by_native_code(const struct python_reading *reading, uint64_t frame) {
    const int native_call = layout_of(reading)->native_call;
    if (native_call == MARKER_ON_NATIVE_STACK)
        return reading->stack_low <= frame && frame < reading->stack_high;
    return native_call == EVERY_FRAME || read_word(reading->frames, frame + native_call) & 0xFF;
}

int read_python_stack(const struct python_reading *reading, uint64_t thread_state,
                      struct python_stack *stack) {
    uint64_t frame = thread_state ? innermost_frame(reading, thread_state) : 0;
    uint64_t last_function = 0; /* the upper half of a line's value */
    int has_line = 0;
    stack->count = 0;
    for (int depth = 0; frame && depth < DEEPEST && stack->count < MOST_PYTHON_FRAMES - 1;
         depth++) {
        uint64_t line;
        if (find_line(reading, frame, &line) && line >> 32 != last_function) {
            stack->lines[stack->count++] = line;
            last_function = line >> 32;
            has_line = 1;
        }
        /* In deep recursion, the room is better spent on lines. */
        if (is_called_by_native_code(reading, frame) && stack->count < MOST_PYTHON_FRAMES / 2)
            stack->lines[stack->count++] = INTERPRETER_CALL;
        frame = previous_frame(reading, frame);
    }
    stack->count = has_line ? stack->count : 0;
    stack->is_whole = !frame || !has_line;
    return has_line;
}

void read_own_python_stack(const struct python_reading *reading, struct python_stack *stack) {
    const uint64_t leader = leading_thread;
    const uint64_t own = leader ? (uint64_t)own_thread_state() : 0;
    if (read_python_stack(reading, own, stack))
        leading_thread = own;
    else if (own != leader)
        read_python_stack(reading, leader, stack);
}

/* Each state starts with a link to the next newer one. */
uint64_t find_thread_state(const struct python_reading *reading, uint64_t pthread) {
    uint64_t state = reading->interpreter->main_thread;
    for (int count = 0; state && count < MOST_THREADS; count++) {
        for (int word = 0; word < THREAD_STATE_WORDS; word++)
            if (read_word(reading->frames, state + 8 * word) == pthread)
                return state;
        state = read_word(reading->frames, state);
    }
    return 0;
}

int find_traced_line(void *thread_state, int returning, uint64_t *own_line, uint64_t *line) {
    const uint64_t frame = innermost_frame(&direct_reading, (uint64_t)thread_state);
    if (!frame || !find_line(&direct_reading, frame, own_line))
        return 0;
    *line =
        returning ? line_from(&direct_reading, previous_frame(&direct_reading, frame)) : *own_line;
    return 1;
}

static void run_watcher(void) {
    int (*run)(const char *, void *) = dlsym(RTLD_DEFAULT, "PyRun_SimpleStringFlags");
    run("exec('with open(__import__(\"os\").environ[\"OBJBLAS_WATCHER\"], \"rb\") as file:"
        " exec(file.read())', {'__name__': '__watcher__'})",
        NULL);
}

static int audit(const char *event, void *arguments, void *unused) {
    static int has_started;
    const int is_start = !has_started && !strncmp(event, "cpython.run_", 12);
    if (is_start) {
        has_started = 1;
        if (getenv("OBJBLAS_WATCHER"))
            run_watcher();
    }
    if (!on_event || !(is_start || !strcmp(event, "exec")))
        return 0;
    void *(*call)(void *, const char *, ...) = dlsym(RTLD_DEFAULT, "PyObject_CallFunction");
    void (*release)(void *) = dlsym(RTLD_DEFAULT, "Py_DecRef");
    void *result = call(on_event, "sO", event, arguments);
    release(result);
    return result ? 0 : -1; /* so that a Ctrl-C meanwhile reaches the program */
}

void await_python(void) {
    int (*add_hook)(void *, void *) = dlsym(RTLD_DEFAULT, "PySys_AddAuditHook");
    int (*is_running)(void) = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    if (add_hook && is_running && !is_running() && getenv("OBJBLAS_WATCHER"))
        add_hook(audit, NULL);
}

/* watcher.py calls the rest. */

/* The function is never released, and so neither are the tables that it holds. */
EXPORT void objblas_report_events(void *function) {
    void (*hold)(void *) = dlsym(RTLD_DEFAULT, "Py_IncRef");
    on_event = function;
    hold(function);
}

/* `lines` has a value for each instruction, and must stay alive. Returns 0 if there is no room. */
EXPORT int objblas_add_code(uint64_t address, const uint64_t *lines, int64_t instructions) {
    static int count;
    if (!interpreter.codes)
        interpreter.codes = (uint64_t)calloc(CODE_SLOTS, sizeof(struct code));
    if (!interpreter.codes || ++count > CODE_SLOTS / 2)
        return 0;
    struct code *code = (struct code *)slot_for(&direct_reading, address);
    code->lines = (uint64_t)lines;
    code->instructions = instructions;
    __atomic_store_n(&code->address, address, __ATOMIC_RELEASE);
    return 1;
}

/* Takes the first layout by which the caller's own line is `line`. Returns whether there is one. */
EXPORT int objblas_find_layout(int64_t code_head_size, uint64_t line) {
    own_thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    const uint64_t own = (uint64_t)own_thread_state();
    struct reader frames;
    const struct python_reading reading = {&interpreter, &frames};
    start_reading(&frames, KERNEL(getpid, 0));
    interpreter.first_instruction = code_head_size;
    for (size_t index = 0; interpreter.codes && index < sizeof layouts / sizeof *layouts; index++) {
        interpreter.layout = index;
        if (line_from(&reading, innermost_frame(&reading, own)) == line) {
            interpreter.main_thread = own;
            leading_thread = own;
            return 1;
        }
    }
    return 0;
}

/* Reads CPython's frames without calling into it, so the program runs at its usual speed. Nothing
   is linked against Python, and no version is compiled in: the layouts are tried until one works.
 */
#include "python_frames.h"
#include "interposing.h"
#include "system_calls.h"
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

enum { CODE_BITS = 18, CODE_SLOTS = 1 << CODE_BITS };
enum { DEEPEST = 4096, POINTER_TAGS = 7, MOST_THREADS = 1024 };
enum { THREAD_STATE_WORDS = 32 }; /* among which every version has the thread's pthread_t */

enum { FRAME_WORDS = 64 }; /* among which every version has a frame's first local */
enum { PAUSE_NANOSECONDS = 5000000 };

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
    uint64_t kind;
    uint64_t values; /* their address */
    uint64_t count;
};

struct interpreter interpreter;

static void *(*own_thread_state)(void);
static volatile uint64_t leading_thread;
static void *on_event; /* a Python function */
static sem_t unknown_modules;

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

static struct code entry_for(const struct python_reading *reading, uint64_t object) {
    const uint64_t slot = slot_for(reading, object);
    struct code entry = {object, read_word(reading->codes, slot + offsetof(struct code, kind))};
    if (entry.kind) {
        entry.values = read_word(reading->codes, slot + offsetof(struct code, values));
        entry.count = read_word(reading->codes, slot + offsetof(struct code, count));
    }
    return entry;
}

static uint64_t object_at(const struct python_reading *reading, uint64_t address) {
    return read_word(reading->frames, address) & ~POINTER_TAGS;
}

static struct code code_of(const struct python_reading *reading, uint64_t frame) {
    return entry_for(reading, object_at(reading, frame + layout_of(reading)->code));
}

static struct code module_of(const struct python_reading *reading, uint64_t frame) {
    return entry_for(reading, object_at(reading, frame + reading->interpreter->first_local));
}

static uint64_t value_in(const struct python_reading *reading, struct code entry, uint64_t index) {
    return index < entry.count ? read_word(reading->codes, entry.values + 8 * index) : 0;
}

/* Without the GIL, each thread runs its own copy of the bytecode. The word before the original
   points to their number, which their addresses follow. */
static uint64_t offset_in_copies(const struct python_reading *reading, struct code code,
                                 uint64_t position) {
    const uint64_t original = code.address + reading->interpreter->first_instruction;
    const uint64_t copies = read_word(reading->frames, original - 8);
    const uint64_t count = copies ? read_word(reading->frames, copies) : 0;
    for (uint64_t index = 1; index <= count && index <= MOST_THREADS; index++) {
        const uint64_t offset = position - read_word(reading->frames, copies + 8 * index);
        if (offset / 2 < code.count)
            return offset;
    }
    return 0;
}

static uint64_t line_of(const struct python_reading *reading, struct code code, uint64_t frame) {
    const struct layout *layout = layout_of(reading);
    const uint64_t position = read_word(reading->frames, frame + layout->position);
    uint64_t offset = (int32_t)position * layout->position_unit;
    if (!layout->position_unit)
        offset = position - code.address - reading->interpreter->first_instruction;
    if (offset / 2 >= code.count && reading->interpreter->has_bytecode_copies)
        offset = offset_in_copies(reading, code, position);
    return value_in(reading, code, offset / 2 < code.count ? offset / 2 : 0);
}

/* The innermost that the watcher knows, or 0. */
static uint64_t line_from(const struct python_reading *reading, uint64_t frame) {
    for (int depth = 0; frame && depth < DEEPEST; depth++) {
        const struct code code = code_of(reading, frame);
        if (code.kind == LINES)
            return line_of(reading, code, frame);
        if (code.kind == SENT_LINES)
            return value_in(reading, code, 0);
        frame = previous_frame(reading, frame);
    }
    return 0;
}

static int is_called_by_native_code(const struct python_reading *reading, uint64_t frame) {
    const int native_call = layout_of(reading)->native_call;
    if (native_call == MARKER_ON_NATIVE_STACK)
        return reading->stack_low <= frame && frame < reading->stack_high;
    return native_call == EVERY_FRAME || read_word(reading->frames, frame + native_call) & 0xFF;
}

static void add_sent_lines(const struct python_reading *reading, struct code code,
                           struct python_stack *stack) {
    stack->lines[stack->count++] = POOL_WORKER;
    for (uint64_t index = 0; index < code.count && stack->count < MOST_PYTHON_FRAMES; index++)
        stack->lines[stack->count++] = value_in(reading, code, index);
}

int read_python_stack(const struct python_reading *reading, uint64_t thread_state,
                      struct python_stack *stack) {
    uint64_t frame = thread_state ? innermost_frame(reading, thread_state) : 0;
    uint64_t last_function = 0; /* the upper half of a line's value */
    int has_line = 0;
    int has_module = 0;
    stack->count = 0;
    stack->has_unknown_module = 0;
    for (int depth = 0; frame && depth < DEEPEST && stack->count < MOST_PYTHON_FRAMES - 1;
         depth++) {
        const struct code code = code_of(reading, frame);
        if (code.kind == SENT_LINES) {
            add_sent_lines(reading, code, stack);
            has_line |= code.count > 0;
            frame = 0; /* a forked worker still has the frames that made the pool */
            break;
        }
        const uint64_t line = code.kind == LINES ? line_of(reading, code, frame) : 0;
        if (code.kind == LINES && line >> 32 != last_function) {
            stack->lines[stack->count++] = line;
            last_function = line >> 32;
            has_line = 1;
        }
        if (code.kind == MODULE_CALL && !has_module) {
            const struct code module = module_of(reading, frame);
            has_module = module.kind == MODULE;
            stack->has_unknown_module |= !has_module;
            if (has_module)
                stack->lines[stack->count++] = value_in(reading, module, 0);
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
    if (stack->has_unknown_module)
        sem_post(&unknown_modules);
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

/* Returns whether the watcher raised no exception. */
static int report_event(const char *event, void *arguments) {
    void *(*call)(void *, const char *, ...) = dlsym(RTLD_DEFAULT, "PyObject_CallFunction");
    void (*release)(void *) = dlsym(RTLD_DEFAULT, "Py_DecRef");
    void *result = call(on_event, "sO", event, arguments);
    release(result);
    return result != NULL;
}

/* A module has a context of its own for each line's. */
static uint64_t context_in_module(uint64_t frame, uint64_t context) {
    const struct python_reading *reading = &direct_reading;
    for (int depth = 0; interpreter.has_modules && frame && depth < DEEPEST; depth++) {
        if (code_of(reading, frame).kind == MODULE_CALL) {
            const struct code module = module_of(reading, frame);
            return context < module.count ? value_in(reading, module, context) : context;
        }
        frame = previous_frame(reading, frame);
    }
    return context;
}

struct traced_frame read_traced_frame(void *thread_state, int returning, uint64_t phase_flag) {
    const struct python_reading *reading = &direct_reading;
    const uint64_t frame = innermost_frame(reading, (uint64_t)thread_state);
    const struct code code = frame ? code_of(reading, frame) : (struct code){0};
    struct traced_frame found = {code.kind};
    if (!code.kind)
        return found;
    const int is_new_module = code.kind == MODULE_CALL && !module_of(reading, frame).kind;
    if (is_new_module && !returning && !report_event("objblas.module", on_event)) {
        void (*clear_error)(void) = dlsym(RTLD_DEFAULT, "PyErr_Clear");
        clear_error();
    }
    const uint64_t own_line = line_from(reading, frame);
    found.is_in_phase = code.kind == LINES && own_line & phase_flag;
    for (uint64_t index = 0; code.kind == SENT_LINES && index < code.count; index++)
        found.is_in_phase |= (value_in(reading, code, index) & phase_flag) != 0;
    const uint64_t first = returning ? previous_frame(reading, frame) : frame;
    const uint64_t line = returning ? line_from(reading, first) : own_line;
    found.context = context_in_module(first, line & ~phase_flag);
    return found;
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
    const int is_wanted = is_start || !strcmp(event, "exec") ||
                          !strcmp(event, "function.__new__") || !strcmp(event, "objblas.task");
    if (!on_event || !is_wanted)
        return 0;
    return report_event(event, arguments) ? 0 : -1; /* so that a Ctrl-C reaches the program */
}

void await_python(void) {
    int (*add_hook)(void *, void *) = dlsym(RTLD_DEFAULT, "PySys_AddAuditHook");
    int (*is_running)(void) = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    if (add_hook && is_running && !is_running() && getenv("OBJBLAS_WATCHER"))
        add_hook(audit, NULL);
}

/* The watcher calls the rest. */

/* The function is never released, and so neither are the tables that it holds. */
EXPORT void objblas_report_events(void *function) {
    void (*hold)(void *) = dlsym(RTLD_DEFAULT, "Py_IncRef");
    on_event = function;
    hold(function);
}

/* `values` must stay alive. With no room left, the code stays unknown. */
EXPORT void objblas_add_code(uint64_t address, uint64_t kind, const uint64_t *values,
                             int64_t count) {
    static int used_slots;
    if (!interpreter.codes)
        interpreter.codes = (uint64_t)calloc(CODE_SLOTS, sizeof(struct code));
    if (!interpreter.codes)
        return;
    volatile struct code *code = (struct code *)slot_for(&direct_reading, address);
    if (!code->address && ++used_slots > CODE_SLOTS / 2)
        return;
    code->kind = UNKNOWN_CODE;
    code->address = address;
    code->values = (uint64_t)values;
    code->count = count;
    __atomic_store_n(&code->kind, kind, __ATOMIC_RELEASE);
    interpreter.has_modules |= kind == MODULE_CALL;
}

/* It has been freed, and another object may come to its address. */
EXPORT void objblas_forget_code(uint64_t address) {
    if (interpreter.codes)
        ((struct code *)slot_for(&direct_reading, address))->kind = UNKNOWN_CODE;
}

/* The pause bounds the cost of a module that cannot be named. */
EXPORT void objblas_await_unknown_module(void) {
    const struct timespec pause = {0, PAUSE_NANOSECONDS};
    KERNEL(nanosleep, &pause, NULL);
    while (!sem_trywait(&unknown_modules))
        continue;
    sem_wait(&unknown_modules);
}

static void find_first_local(const struct python_reading *reading, uint64_t frame, uint64_t local) {
    for (int word = FRAME_WORDS; word--;)
        if (object_at(reading, frame + 8 * word) == local)
            interpreter.first_local = 8 * word;
}

/* Takes the first layout by which the innermost known line is `line`. Returns whether there is one.
 */
EXPORT int objblas_find_layout(uint64_t line, int64_t code_head_size, uint64_t first_local,
                               int has_bytecode_copies) {
    sem_init(&unknown_modules, 0, 0);
    interpreter.has_bytecode_copies = has_bytecode_copies;
    own_thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    const uint64_t own = (uint64_t)own_thread_state();
    struct reader frames;
    const struct python_reading reading = {&interpreter, &frames};
    start_reading(&frames, KERNEL(getpid, 0));
    interpreter.first_instruction = code_head_size;
    for (size_t index = 0; interpreter.codes && index < sizeof layouts / sizeof *layouts; index++) {
        interpreter.layout = index;
        if (line_from(&reading, innermost_frame(&reading, own)) == line) {
            find_first_local(&reading, innermost_frame(&reading, own), first_local);
            interpreter.main_thread = own;
            leading_thread = own;
            return 1;
        }
    }
    return 0;
}

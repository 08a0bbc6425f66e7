/* Reads CPython's frames without calling into it, so the program runs at its usual speed. Nothing is
   linked against Python, and no version is compiled in: watcher.py finds the layout that works. */
#define _GNU_SOURCE
#include "frames.h"
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { CODE_SLOTS = 1 << 18, DEEPEST = 200, FRAME_WORDS = 14, POINTER_TAGS = 7 };

/* Offsets in bytes. watcher.py has the same fields. */
static struct layout {
    int64_t in_thread_state, in_holder; /* to the frame. The second is negative if there is no holder */
    int64_t code, previous, position;   /* in a frame */
    int64_t position_unit;              /* in bytes, for a position that is a number; 0 for a pointer */
    int64_t first_instruction;          /* in a code object */
} layout;

static struct code { uint64_t address; const uint64_t *lines; int64_t instructions; } codes[CODE_SLOTS];
static void *(*own_thread_state)(void);
static void *volatile leading_thread;
static void *on_event; /* a Python function */

static struct code *slot_for(uint64_t address) {
    uint64_t slot = address * 0x9E3779B97F4A7C15 >> 46;
    while (codes[slot].address && codes[slot].address != address) slot = (slot + 1) % CODE_SLOTS;
    return codes + slot;
}

/* A frame may be half made, or be another thread's and gone. So the kernel reads it, unless
   `process` is 0. Words past the end of a mapping come out as zeros. */
static void read_words(long process, uint64_t address, uint64_t *words, int count) {
    const struct iovec ours = {words, 8 * count}, theirs = {(void *)address, 8 * count};
    for (int index = 0; index < count; index++) words[index] = process ? 0 : ((volatile uint64_t *)address)[index];
    if (process) syscall(SYS_process_vm_readv, process, &ours, 1L, &theirs, 1L, 0L);
}

static uint64_t innermost_frame(long process, void *thread_state) {
    uint64_t frame;
    read_words(process, (uint64_t)thread_state + layout.in_thread_state, &frame, 1);
    if (frame && layout.in_holder >= 0) read_words(process, frame + layout.in_holder, &frame, 1);
    return frame;
}

static uint64_t line_from(long process, uint64_t frame) {
    for (uint64_t words[FRAME_WORDS], depth = 0; frame && depth < DEEPEST; depth++, frame = words[layout.previous / 8]) {
        read_words(process, frame, words, layout.position / 8 + 1);
        const struct code *code = slot_for(words[layout.code / 8] & ~POINTER_TAGS);
        if (!code->address) continue;
        const uint64_t position = words[layout.position / 8];
        const int64_t offset = layout.position_unit ? (int32_t)position * layout.position_unit
                                                    : (int64_t)(position - code->address) - layout.first_instruction;
        return code->lines[offset > 0 && offset / 2 < code->instructions ? offset / 2 : 0];
    }
    return 0;
}

uint64_t python_line(void) {
    if (!leading_thread) return 0;
    const long process = syscall(SYS_getpid);
    void *own = own_thread_state(), *leader = leading_thread;
    const uint64_t line = own ? line_from(process, innermost_frame(process, own)) : 0;
    if (line) leading_thread = own;
    return line || own == leader ? line : line_from(process, innermost_frame(process, leader));
}

int find_traced_line(void *thread_state, int returning, uint64_t *line) {
    const uint64_t *frame = (const uint64_t *)innermost_frame(0, thread_state);
    if (!frame || !slot_for(frame[layout.code / 8] & ~POINTER_TAGS)->address) return 0;
    *line = line_from(0, returning ? frame[layout.previous / 8] : (uint64_t)frame);
    return 1;
}

static int audit(const char *event, void *arguments, void *unused) {
    static int has_started;
    const int is_start = !has_started && !strncmp(event, "cpython.run_", 12);
    if (is_start) {
        int (*run)(const char *, void *) = dlsym(RTLD_DEFAULT, "PyRun_SimpleStringFlags");
        has_started = 1;
        run("exec('with open(__import__(\"os\").environ[\"OBJBLAS_WATCHER\"], \"rb\") as file: exec(file.read())',"
            " {'__name__': '__watcher__'})", NULL);
    }
    if (!on_event || !(is_start || !strcmp(event, "exec"))) return 0;
    void *(*call)(void *, const char *, ...) = dlsym(RTLD_DEFAULT, "PyObject_CallFunction");
    void (*release)(void *) = dlsym(RTLD_DEFAULT, "Py_DecRef");
    void *result = call(on_event, "sO", event, arguments);
    release(result);
    return result ? 0 : -1; /* so that a Ctrl-C meanwhile reaches the program */
}

void await_python(void) {
    int (*add_hook)(void *, void *) = dlsym(RTLD_DEFAULT, "PySys_AddAuditHook");
    int (*is_running)(void) = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    if (add_hook && is_running && !is_running() && getenv("OBJBLAS_WATCHER")) add_hook(audit, NULL);
}

/* watcher.py calls the rest. */

/* The function is never released, and so neither are the tables that it holds. */
void objblas_report_events(void *function) {
    void (*hold)(void *) = dlsym(RTLD_DEFAULT, "Py_IncRef");
    hold(on_event = function);
}

/* `lines` has a value for each instruction, and must stay alive. Returns 0 when the table is full. */
int objblas_add_code(uint64_t address, const uint64_t *lines, int64_t instructions) {
    static int count;
    if (++count > CODE_SLOTS / 2) return 0;
    struct code *code = slot_for(address);
    code->lines = lines, code->instructions = instructions;
    __atomic_store_n(&code->address, address, __ATOMIC_RELEASE);
    return 1;
}

/* Returns the caller's line as this layout finds it. Without a layout, no line is found any more. */
uint64_t objblas_try_layout(const struct layout *tried) {
    leading_thread = NULL;
    if (!tried) return 0;
    layout = *tried;
    own_thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    leading_thread = own_thread_state();
    return python_line();
}

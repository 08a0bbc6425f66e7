/* What Fortran cannot say: workspaces of the thread's own, on huge pages. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20, MOST_KEPT = 256 << 20 };
enum { NOTEBOOK_BYTES = 3968 }; /* as in system_calls.f90 */
enum kind { USUAL, LARGE, KINDS };

static pthread_key_t keys[KINDS];
static _Thread_local int64_t held_bytes[KINDS];

__attribute__((constructor)) static void make_keys(void) {
    for (int kind = 0; kind < KINDS; kind++) pthread_key_create(&keys[kind], free);
}

/* Huge pages stop a block of A from colliding with itself in a physically indexed L2. */
static void *replace(enum kind kind, int64_t bytes) {
    free(pthread_getspecific(keys[kind]));
    bytes = (bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    void *workspace = bytes ? aligned_alloc(HUGE_PAGE, bytes) : NULL;
    held_bytes[kind] = workspace ? bytes : 0;
#ifdef MADV_HUGEPAGE
    if (workspace) madvise(workspace, bytes, MADV_HUGEPAGE);
#endif
    pthread_setspecific(keys[kind], workspace);
    return workspace;
}

/* A thread keeps its workspace until it ends: fresh pages would fault on every call. */
static void *at_least(enum kind kind, int64_t bytes) {
    return bytes <= held_bytes[kind] ? pthread_getspecific(keys[kind]) : replace(kind, bytes);
}

void *objblas_workspace(int64_t bytes) { return at_least(USUAL, bytes); }

void *objblas_large_workspace(int64_t bytes) { return at_least(LARGE, bytes); }

void *objblas_notebook(void) {
    static _Thread_local int64_t notebook[NOTEBOOK_BYTES / sizeof(int64_t)];
    return notebook;
}

void objblas_trim_large_workspace(void) {
    if (held_bytes[LARGE] > MOST_KEPT) replace(LARGE, 0);
}

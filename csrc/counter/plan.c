#include "plan.h"
#include "../common/system_calls.h"
#include "../common/text.h"
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

const struct plan *plan;
char folder[PATH_MAX];
char shared_l3_folder[PATH_MAX];
int is_on_other_host;
int may_trace;

const void *map_file(const char *path) {
    struct stat status;
    const int file = KERNEL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    long address = KERNEL(fstat, file, &status);
    if (!address)
        address = KERNEL(mmap, NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    KERNEL(close, file);
    return address < 0 ? NULL : (const void *)address;
}

void read_plan(void) {
    char path[PATH_MAX];
    const char *given = getenv("OBJBLAS_COUNTS");
    if (given && JOIN(folder, given) && JOIN(path, folder, "/plan"))
        plan = map_file(path);
    given = getenv("OBJBLAS_SHARED_L3");
    JOIN(shared_l3_folder, given ? given : "");
    is_on_other_host = getenv("OBJBLAS_OTHER_HOST") != NULL;
    may_trace = !getenv("OBJBLAS_NO_TRACING");
}

void report_failure(const char *what, long object) {
    char path[PATH_MAX];
    JOIN(path, folder, "/failed-", what, "-", decimal(object).digits);
    KERNEL(close, KERNEL(openat, AT_FDCWD, path, O_CREAT | O_WRONLY | O_CLOEXEC, 0600));
}

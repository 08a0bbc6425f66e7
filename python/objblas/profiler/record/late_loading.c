/* For a library that is opened in a running process: has the other libraries call its versions of
   libc's functions, as they would if it had been preloaded. The process is a copy that is thrown away. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct { const char *name; void *ours; } replaced[] = {
    {"pthread_create"}, {"thrd_create"}, {"sigaction"}, {"signal"}, {"sigprocmask"},    {"pthread_sigmask"},
    {"mprotect"},       {"malloc"},      {"calloc"},    {"aligned_alloc"}, {"posix_memalign"},
};
enum { REPLACED = sizeof replaced / sizeof *replaced };

static int is_slot(const ElfW(Rela) *relocation) {
    const int kind = ELF64_R_TYPE(relocation->r_info);
    return kind == R_X86_64_JUMP_SLOT || kind == R_X86_64_GLOB_DAT || kind == R_AARCH64_JUMP_SLOT || kind == R_AARCH64_GLOB_DAT;
}

static void fill_slots(const struct link_map *map, const uint64_t *tags, int table_tag, int size_tag) {
    const ElfW(Rela) *table = (const void *)tags[table_tag];
    const uint64_t page = getpagesize();
    for (const ElfW(Rela) *each = table; table && each < table + tags[size_tag] / sizeof *table; each++) {
        if (!is_slot(each)) continue;
        const char *name = (const char *)tags[DT_STRTAB] + ((const ElfW(Sym) *)tags[DT_SYMTAB])[ELF64_R_SYM(each->r_info)].st_name;
        const uint64_t slot = map->l_addr + each->r_offset;
        for (int index = 0; index < REPLACED; index++)
            if (replaced[index].ours && !strcmp(name, replaced[index].name) && !syscall(SYS_mprotect, slot / page * page, page, PROT_READ | PROT_WRITE))
                *(void **)slot = replaced[index].ours;
    }
}

__attribute__((visibility("hidden"))) void enter_running_thread(void);
static volatile int has_entered;

static void on_signal(int number) { enter_running_thread(), has_entered = 1; }

/* Some pools, as SciPy's for transforms, start their threads again at a fork. They are idle by now. */
static void enter_other_threads(void) {
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    DIR *threads = opendir("/proc/self/task");
    sigaction(SIGRTMAX - 1, &action, NULL);
    for (struct dirent *each; threads && (each = readdir(threads));) {
        const long thread = atol(each->d_name);
        has_entered = 0;
        if (!thread || thread == syscall(SYS_gettid) || syscall(SYS_tgkill, getpid(), thread, SIGRTMAX - 1)) continue;
        for (int poll = 0; !has_entered && poll < 2000; poll++) usleep(100);
    }
    if (threads) closedir(threads);
}

void objblas_interpose(void *own_handle) {
    struct link_map *own, *home, *map;
    Dl_info unused;
    dlinfo(own_handle, RTLD_DI_LINKMAP, &own);
    for (int index = 0; index < REPLACED; index++) {
        void *found = dlsym(own_handle, replaced[index].name);
        if (found && dladdr1(found, &unused, (void **)&home, RTLD_DL_LINKMAP) && home == own) replaced[index].ours = found;
    }
    for (map = own->l_prev; map; map = map->l_prev) {
        uint64_t tags[DT_NUM] = {0};
        for (const ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag; entry++)
            if (entry->d_tag < DT_NUM) tags[entry->d_tag] = entry->d_un.d_val;
        if (tags[DT_SYMTAB] < map->l_addr) continue; /* the loader has left the vDSO's tags as offsets */
        fill_slots(map, tags, DT_JMPREL, DT_PLTRELSZ);
        fill_slots(map, tags, DT_RELA, DT_RELASZ);
    }
    enter_other_threads();
}

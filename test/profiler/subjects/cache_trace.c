/* Feeds the cache model a trace: lines of an address, a kind and a stream. The arguments are each
   level's sets and ways. It prints each stream's traffic, in lines. */
#include "../common/chunks.c"
#include "caches.c"
#include <asm/prctl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { STREAMS = 3, WORDS = sizeof(struct stream) / 8, SIZE = 1 << 16 };
const struct plan *plan;
char shared_l3_folder[PATH_MAX];

int main(int count, char **words) {
    static struct plan shapes;
    for (int level = 0; level < 3; level++)
        shapes.sets[level] = atol(words[1 + 2 * level]), shapes.ways[level] = atol(words[2 + 2 * level]);
    plan = &shapes;
    struct thread *own = memset(aligned_alloc(64, SIZE), 0, SIZE);
    prepare_private_caches(own->self = own->first = own);
    syscall(SYS_arch_prctl, ARCH_SET_GS, own);
    for (uint64_t address, kind, stream; scanf("%lu %lu %lu", &address, &kind, &stream) == 3;)
        simulate_access(address, (1 + stream * WORDS) << STREAM_SHIFT | kind << KIND_SHIFT | 8);
    for (int index = 0; index < STREAMS; index++) {
        const struct stream *stream = stream_at(own, 1 + index * WORDS);
        printf("%lu %lu %lu %lu\n", stream->l2, stream->llc, stream->dram_read, stream->dram_written);
    }
}

/* Feeds the cache model a trace: lines of an address, a kind and a stream. The arguments are each
   level's sets and ways. It prints each stream's traffic, in lines. */
#include "caches.c"
#include <asm/prctl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { STREAMS = 3, WORDS = sizeof(struct stream) / 8 };
const struct plan *plan;

int main(int count, char **words) {
    static struct plan shapes;
    for (int level = 0; level < 3; level++)
        shapes.caches[level].sets = atol(words[1 + 2 * level]), shapes.caches[level].ways = atol(words[2 + 2 * level]);
    plan = &shapes;
    struct thread *own = calloc(1, sizeof *own + 8 * (1 + STREAMS * WORDS));
    prepare_shared_cache();
    prepare_private_caches(own->self = own->first = own);
    syscall(SYS_arch_prctl, ARCH_SET_GS, own);
    for (uint64_t address, kind, stream; scanf("%lu %lu %lu", &address, &kind, &stream) == 3;)
        simulate_access(address, (1 + stream * WORDS) << STREAM_SHIFT | kind << KIND_SHIFT | 8);
    for (int index = 0; index < STREAMS; index++) {
        const struct stream *stream = stream_at(own, 1 + index * WORDS);
        printf("%lu %lu %lu %lu\n", stream->l2, stream->llc, stream->dram_read, stream->dram_written);
    }
}

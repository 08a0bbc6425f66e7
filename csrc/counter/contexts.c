#include "contexts.h"
#include "caches.h"
#include "thread.h"
#include <sys/auxv.h>

volatile uint64_t announcement;

static int can_write_gs; /* without a system call, from Linux 5.9 */

__attribute__((constructor)) static void ask_about_gs(void) {
    can_write_gs = getauxval(AT_HWCAP2) & 2;
}

static void announce(uint64_t context) {
    static uint64_t serial;
    if (!plan->has_workers)
        return;
    announcement = __atomic_add_fetch(&serial, 1, __ATOMIC_RELAXED) << CONTEXT_BITS | context;
}

void enter_context(uint64_t context) {
    struct thread *first = this_thread()->first;
    if (first->own_context == context)
        return;
    first->own_context = context;
    announce(context);
    follow_announcement();
}

static void prepare_context(struct thread *tallies, const struct thread *own, uint64_t context) {
    tallies->first = own->first;
    tallies->l1 = own->l1;
    tallies->l2 = own->l2;
    tallies->announcement = &announcement;
    tallies->writer_base = context << TALLY_BITS;
    tallies->self = tallies;
    prepare_filter(tallies);
}

void follow_announcement(void) {
    struct thread *own = this_thread();
    const uint64_t own_context = own->first->own_context;
    /* Of two Python threads, workers are likelier to serve the one that is in native code. */
    if (own_context && announcement % (1 << CONTEXT_BITS) != own_context)
        announce(own_context);
    const uint64_t seen = announcement;
    const int follows = !own_context && !own->first->has_entered_phase;
    const uint64_t context = follows ? seen % (1 << CONTEXT_BITS) : own_context;
    struct thread *next = tallies_in(own, context);
    if (!next->self)
        prepare_context(next, own, context);
    next->seen = seen;
    next->phase_limit = own->phase_limit;
    if (next == own)
        return;
    next->is_tracing = own->is_tracing;
    own->is_tracing = 0;
    if (can_write_gs)
        __asm__ volatile("wrgsbase %0" : : "r"(next) : "memory");
    else
        set_gs(next);
}

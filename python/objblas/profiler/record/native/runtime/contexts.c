/* A context is a part of the program whose work is kept apart, such as one line of Python. A thread
   has a set of tallies for each, and points its %gs at the current one.

   A thread that enters a context announces it. Each copied function starts by looking for an
   announcement, and so workers that know nothing of Python follow the thread that gave them work. */
#include "counter.h"
#include <sys/auxv.h>

volatile uint64_t announcement; /* a serial number, above the context */

static int can_write_gs; /* without a system call, from Linux 5.9 */

__attribute__((constructor)) static void ask_about_gs(void) { can_write_gs = getauxval(AT_HWCAP2) & 2; }

static void announce(uint64_t context) {
    static uint64_t serial;
    announcement = __atomic_add_fetch(&serial, 1, __ATOMIC_RELAXED) << CONTEXT_BITS | context;
}

void enter_context(uint64_t context) {
    struct thread *first = this_thread()->first;
    if (first->own_context == context) return;
    announce(first->own_context = context);
    follow_announcement();
}

void follow_announcement(void) {
    struct thread *own = this_thread();
    const uint64_t own_context = own->first->own_context;
    /* Of two Python threads, workers are likelier to serve the one that is in native code. */
    if (own_context && announcement % (1 << CONTEXT_BITS) != own_context) announce(own_context);
    const uint64_t seen = announcement, context = own_context ? own_context : seen % (1 << CONTEXT_BITS);
    struct thread *next = tallies_in(own, context);
    if (!next->self) {
        next->first = own->first, next->l1 = own->l1, next->l2 = own->l2;
        next->announcement = &announcement, next->writer_base = context << PLACE_BITS;
        prepare_filter(next->self = next);
    }
    next->seen = seen;
    if (next == own) return;
    if (can_write_gs) __asm__ volatile("wrgsbase %0" : : "r"(next) : "memory");
    else set_gs(next);
}

/* Keeps SIGTRAP ours and unblocked, since an int3 in an original function leads to its copy.
   The program sees its own handler where it looks for one, and gets every trap that is not ours. */
#include "counter.h"
#include <dlfcn.h>
#include <signal.h>
#include <stddef.h>
#include <ucontext.h>

static struct sigaction programs_action;
static int is_taken_over;

/* Looked up on first use, which comes before any handler of ours can run. */
#define NEXT(name) ({ static __typeof__(name) *next; next ? next : (next = dlsym(RTLD_NEXT, #name)); })

static void on_trap(int number, siginfo_t *cause, void *context) {
    uint64_t *registers = (uint64_t *)((ucontext_t *)context)->uc_mcontext.gregs;
    if (cause->si_code == SI_KERNEL && handle_trap(registers + REG_RIP, registers + REG_RSP)) return;
    const struct sigaction theirs = programs_action;
    if (theirs.sa_flags & SA_RESETHAND) programs_action.sa_handler = SIG_DFL;
    if (theirs.sa_handler == SIG_DFL) {
        NEXT(sigaction)(SIGTRAP, &theirs, NULL);
        raise(SIGTRAP);
    } else if (theirs.sa_handler != SIG_IGN) {
        theirs.sa_sigaction(number, cause, context); /* a plain handler ignores the last two */
    }
}

void unblock_traps(void) {
    sigset_t trap;
    sigemptyset(&trap);
    sigaddset(&trap, SIGTRAP);
    pthread_sigmask(SIG_UNBLOCK, &trap, NULL);
}

void take_over_traps(void) {
    const struct sigaction ours = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART};
    NEXT(sigaction)(SIGTRAP, &ours, &programs_action);
    sigprocmask(SIG_BLOCK, NULL, NULL);
    is_taken_over = 1;
}

int sigaction(int number, const struct sigaction *action, struct sigaction *before) {
    struct sigaction changed;
    if (action) changed = *action;
    if (number == SIGTRAP && is_taken_over) {
        if (before) *before = programs_action;
        if (action) programs_action = changed;
        return 0;
    }
    if (action) sigdelset(&changed.sa_mask, SIGTRAP);
    return NEXT(sigaction)(number, action ? &changed : NULL, before);
}

sighandler_t signal(int number, sighandler_t handler) {
    struct sigaction action = {.sa_handler = handler}, before;
    if (number != SIGTRAP) return NEXT(signal)(number, handler);
    return sigaction(number, &action, &before) ? SIG_ERR : before.sa_handler;
}

static const sigset_t *without_trap(int how, const sigset_t *set, sigset_t *room) {
    if (!set || how == SIG_UNBLOCK) return set;
    *room = *set;
    sigdelset(room, SIGTRAP);
    return room;
}

int sigprocmask(int how, const sigset_t *set, sigset_t *before) {
    sigset_t room;
    return NEXT(sigprocmask)(how, without_trap(how, set, &room), before);
}

int pthread_sigmask(int how, const sigset_t *set, sigset_t *before) {
    sigset_t room;
    return NEXT(pthread_sigmask)(how, without_trap(how, set, &room), before);
}

int sigsuspend(const sigset_t *set) {
    sigset_t room;
    return NEXT(sigsuspend)(without_trap(SIG_SETMASK, set, &room));
}

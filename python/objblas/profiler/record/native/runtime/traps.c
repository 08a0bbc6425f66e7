/* Keeps SIGTRAP ours and unblocked, since an int3 in an original function leads to its copy; and
   SIGSEGV too, where code that is made at run time is counted. The program sees its own handler where
   it looks for one, and gets every signal that is not ours. */
#include "counter.h"
#include <dlfcn.h>
#include <signal.h>
#include <stddef.h>
#include <ucontext.h>

static struct sigaction programs_actions[NSIG];
static char is_taken_over[NSIG];

static void on_signal(int number, siginfo_t *cause, void *context) {
    uint64_t *registers = (uint64_t *)((ucontext_t *)context)->uc_mcontext.gregs;
    if (number == SIGTRAP ? cause->si_code == SI_KERNEL && handle_trap(registers + REG_RIP, registers + REG_RSP)
                          : cause->si_code == SEGV_ACCERR && handle_fault(registers + REG_RIP, (uint64_t)cause->si_addr))
        return;
    const struct sigaction theirs = programs_actions[number];
    if (theirs.sa_flags & SA_RESETHAND) programs_actions[number].sa_handler = SIG_DFL;
    if (theirs.sa_handler == SIG_DFL || (theirs.sa_handler == SIG_IGN && number == SIGSEGV)) {
        NEXT(sigaction)(number, &theirs, NULL);
        raise(number);
    } else if (theirs.sa_handler != SIG_IGN) {
        theirs.sa_sigaction(number, cause, context); /* a plain handler ignores the last two */
    }
}

void unblock_traps(void) {
    sigset_t ours;
    sigemptyset(&ours);
    sigaddset(&ours, SIGTRAP);
    if (plan->follows_generated_code) sigaddset(&ours, SIGSEGV);
    pthread_sigmask(SIG_UNBLOCK, &ours, NULL);
}

static void spare_our_signals(sigset_t *blocked) {
    sigdelset(blocked, SIGTRAP);
    if (plan && plan->follows_generated_code) sigdelset(blocked, SIGSEGV);
}

static void take_over(int number) {
    const struct sigaction ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART};
    if (!is_taken_over[number]) NEXT(sigaction)(number, &ours, programs_actions + number);
    is_taken_over[number] = 1;
}

void take_over_traps(void) {
    take_over(SIGTRAP);
    sigprocmask(SIG_BLOCK, NULL, NULL);
}

void take_over_faults(void) { take_over(SIGSEGV); }

int sigaction(int number, const struct sigaction *action, struct sigaction *before) {
    struct sigaction changed;
    if (action) changed = *action;
    if (number > 0 && number < NSIG && is_taken_over[number]) {
        if (before) *before = programs_actions[number];
        if (action) programs_actions[number] = changed;
        return 0;
    }
    if (action) spare_our_signals(&changed.sa_mask);
    return NEXT(sigaction)(number, action ? &changed : NULL, before);
}

sighandler_t signal(int number, sighandler_t handler) {
    struct sigaction action = {.sa_handler = handler}, before;
    if (number != SIGTRAP && !(number == SIGSEGV && is_taken_over[SIGSEGV])) return NEXT(signal)(number, handler);
    return sigaction(number, &action, &before) ? SIG_ERR : before.sa_handler;
}

static const sigset_t *without_ours(int how, const sigset_t *set, sigset_t *room) {
    if (!set || how == SIG_UNBLOCK) return set;
    *room = *set;
    spare_our_signals(room);
    return room;
}

int sigprocmask(int how, const sigset_t *set, sigset_t *before) {
    sigset_t room;
    return NEXT(sigprocmask)(how, without_ours(how, set, &room), before);
}

int pthread_sigmask(int how, const sigset_t *set, sigset_t *before) {
    sigset_t room;
    return NEXT(pthread_sigmask)(how, without_ours(how, set, &room), before);
}

int sigsuspend(const sigset_t *set) {
    sigset_t room;
    return NEXT(sigsuspend)(without_ours(SIG_SETMASK, set, &room));
}

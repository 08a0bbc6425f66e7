/* Makes every thread that a program starts call enter_thread() first. PREPARE() sets the library
   up, since another library's constructor may start threads before ours has run. */

struct start { void *(*routine)(void *), *argument; };

static void *watched_thread(void *given) {
    const struct start start = *(struct start *)given;
    enter_thread();
    free(given);
    return start.routine(start.argument);
}


static struct start *new_start(void *routine, void *argument) {
    PREPARE();
    struct start *start = malloc(sizeof *start);
    if (start) *start = (struct start){routine, argument};
    return start;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *), void *argument) {
    __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
    struct start *start = new_start(routine, argument);
    const int failure = start ? create(thread, attributes, watched_thread, start) : EAGAIN;
    if (failure) free(start);
    return failure;
}

/* A C11 routine returns an int in the register that holds the other kind's pointer. */
int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument) {
    __typeof__(thrd_create) *create = dlsym(RTLD_NEXT, "thrd_create");
    struct start *start = new_start(routine, argument);
    const int outcome = start ? create(thread, (thrd_start_t)(void *)watched_thread, start) : thrd_nomem;
    if (outcome != thrd_success) free(start);
    return outcome;
}

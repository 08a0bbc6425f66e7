// Every kind of control flow that could upset a copied function. Each run appends its answers, in
// hexadecimal, to answers.txt.
#include <algorithm>
#include <cmath>
#include <csetjmp>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <execinfo.h>
#include <stdexcept>
#include <sys/time.h>
#include <sys/wait.h>
#include <thread>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

#define APART extern "C" __attribute__((noinline))
enum { N = 3000 };
static double data[N], cleaned;
static volatile double sink;

static void answer(const char *name, double value) {
    FILE *file = fopen("answers.txt", "a");
    fprintf(file, "%s %a\n", name, value);
    fclose(file);
}

APART double smooth(double *x, int n, int rounds) {
    while (rounds--)
        for (int i = 0; i < n; i++) x[i] = 0.75 * x[i] + 0.25;
    return x[n / 2];
}

struct Cleaner { double amount; ~Cleaner() { cleaned += 0.5 * amount; } };

APART double throwing(int depth, double x) {
    Cleaner cleaner{x};
    if (!depth) throw std::runtime_error("deep");
    return 1.5 * throwing(depth - 1, 1.01 * x);
}

APART double catching() {
    double sum = 0;
    for (int i = 0; i < 300; i++) try { sum += throwing(i % 7, i); } catch (const std::exception &) { sum += 0.1 * cleaned; }
    return sum;
}

static jmp_buf landing;
APART void leaping(int depth, double x) {
    if (!depth) sink = x, longjmp(landing, 1);
    leaping(depth - 1, x / 3 + 1);
    sink = 0;
}

APART double leapt() {
    volatile double sum = 0;
    for (volatile int i = 0; i < 500; i = i + 1)
        if (setjmp(landing)) sum = sum + sink; else leaping(i % 5, i);
    return sum;
}

APART double switching(int n) {
    double x = 1;
    for (int i = 0; i < n; i++) switch (i * 7 % 11) {
        case 0: x += 1; [[fallthrough]];
        case 1: x *= 0.5; break;
        case 2: x -= 0.25; [[fallthrough]];
        case 3: x /= 1.5; [[fallthrough]];
        case 4: x += data[i % N]; break;
        case 5: x = x * x / (1 + x * x); break;
        case 7: x += 3; break;
        case 8: continue;
        case 9: x *= 1.125; break;
        default: x -= 0.125;
    }
    return x;
}

APART double threaded_code(int n) {
    static void *const steps[] = {&&add, &&halve, &&again};
    double x = 1;
    int i = 0;
    goto *steps[n % 3];
add: x += 1.25;
halve: x *= 0.5;
again: if (++i < n) goto *steps[i * 5 % 3];
    return x;
}

static volatile double handled;
APART void on_signal(int) { handled = 0.5 * handled + 1; }
static volatile long ticks;
APART void on_tick(int) { ticks = ticks + 1; }
static sigjmp_buf recovery;
APART void on_fault(int) { siglongjmp(recovery, 1); }

APART double signalled() {
    struct sigaction action = {};
    sigfillset(&action.sa_mask);
    action.sa_handler = on_signal;
    for (int number : {SIGUSR1, SIGTRAP}) sigaction(number, &action, nullptr);
    for (int i = 0; i < 20; i++) raise(i % 2 ? SIGUSR1 : SIGTRAP);
    action.sa_handler = on_fault;
    sigaction(SIGSEGV, &action, nullptr);
    if (!sigsetjmp(recovery, 1)) *(volatile int *)(long)(handled > 0 ? 8 : 16) = 1;
    signal(SIGSEGV, SIG_DFL);
    signal(SIGALRM, on_tick); // from here on, a signal may come at any instruction
    const itimerval often = {{0, 500}, {0, 500}};
    if (!getenv("WITHOUT_TICKS")) setitimer(ITIMER_REAL, &often, nullptr);
    return handled;
}

APART int by_size(const void *a, const void *b) {
    const double difference = *(const double *)a - *(const double *)b;
    return (difference > 0) - (difference < 0);
}

APART double summing(int count, ...) {
    va_list values;
    va_start(values, count);
    double *kept = (double *)alloca(8 * count), sum = 0;
    for (int i = 0; i < count; i++) kept[i] = va_arg(values, double);
    va_end(values);
    for (int i = 0; i < count; i++) sum += (i + 1) * kept[i];
    return sum;
}

APART double tracing() {
    void *frames[64];
    return backtrace(frames, 64);
}

static ucontext_t outer, inner;
APART void coroutine() {
    for (;;) sink = sink * 0.5 + 1, swapcontext(&inner, &outer);
}

struct Shape { virtual double area(double) const = 0; };
struct Disc : Shape { double area(double r) const override { return 3.14 * r * r; } };
struct Square : Shape { double area(double r) const override { return r * r; } };

int main(int count, char **words) {
    for (int i = 0; i < N; i++) data[i] = i * 37 % 101;
    if (count > 1) return answer("after exec", smooth(data, N, 7)), 0;
    answer("signals", signalled());
    answer("exceptions", catching());
    answer("longjmp", leapt());
    answer("switch", switching(200000));
    answer("goto", threaded_code(50000));
    answer("varargs", summing(3, data[1], data[2], data[3]));
    answer("backtrace", tracing());
    qsort(data, N, sizeof *data, by_size);
    answer("qsort", data[N / 3]);
    const Disc disc;
    const Square square;
    const Shape *volatile shapes[] = {&disc, &square};
    double total = 0;
    for (int i = 0; i < 9000; i++) total += shapes[i % 3 % 2]->area(data[i % N]);
    answer("virtual", total);

    static char stack[1 << 16];
    getcontext(&inner);
    inner.uc_stack.ss_sp = stack, inner.uc_stack.ss_size = sizeof stack;
    makecontext(&inner, coroutine, 0);
    for (int i = 0; i < 50; i++) swapcontext(&outer, &inner);
    answer("coroutine", sink);

    std::vector<std::thread> threads;
    for (int part = 0; part < 3; part++) threads.emplace_back([part] { smooth(data + part * 1000, 1000, 40); });
    for (auto &thread : threads) thread.join();
    answer("threads", data[1500]);

    const itimerval never = {};
    setitimer(ITIMER_REAL, &never, nullptr);
    if (!fork()) answer("child", smooth(data, N, 5)), _exit(0);
    wait(nullptr);
    answer("system", system("exit 3"));
    execl(words[0], words[0], "again", nullptr);
    return 1;
}

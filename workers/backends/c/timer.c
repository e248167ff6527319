/* The timing loop of the c backend. PARAMETERS and ARGUMENTS are defined for each kernel signature. */
#define _GNU_SOURCE
#include <fenv.h>
#include <stdint.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#define ARG(type, index) ({ type value; memcpy(&value, &args[index], sizeof value); value; })

static int64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* `table` holds `copies` rows of `width` arguments. `mode` is the kernel's own floating-point environment: one side's
   flush-to-zero must not reach the other. */
int64_t run(void (*kernel)(PARAMETERS), fenv_t *mode, const uint64_t *table, int64_t width, int64_t copies, int64_t count) {
    fenv_t ours;
    fegetenv(&ours);
    fesetenv(mode);
    const uint64_t *args = table, *end = table + width * copies;
    struct rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    int64_t process = now(CLOCK_PROCESS_CPUTIME_ID), thread = now(CLOCK_THREAD_CPUTIME_ID);

    int64_t start = now(CLOCK_MONOTONIC);
    while (count--) {
        kernel(ARGUMENTS);
        args += width;
        if (args == end) args = table;
    }
    int64_t wall = now(CLOCK_MONOTONIC) - start;

    thread = now(CLOCK_THREAD_CPUTIME_ID) - thread;
    process = now(CLOCK_PROCESS_CPUTIME_ID) - process;
    getrusage(RUSAGE_THREAD, &after);
    fegetenv(mode);
    fesetenv(&ours);

    /* Time that the scheduler gave to a neighbour is not the kernel's. It can be told apart only for a kernel that
       neither waited for anything nor had other threads working for it. */
    int alone = after.ru_nvcsw == before.ru_nvcsw && process - thread < 20000 + thread / 100;
    int preempted = after.ru_nivcsw != before.ru_nivcsw;
    return alone && preempted && thread < wall ? thread : wall;
}

/* The timing loop of the c backend. PARAMETERS and ARGUMENTS are defined for each kernel signature. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fenv.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define ARG(type, index) ({ type value; memcpy(&value, &args[index], sizeof value); value; })

#define LACKS_INSTRUCTION 114 /* as in wire/channel.py */

/* Compilers put an undefined instruction where a program must not go on, as for __builtin_trap(). */
static int is_trap(const uint8_t *code) {
#if defined(__x86_64__)
    code += code[0] == 0x67;
    return code[0] == 0x0f && (code[1] == 0x0b || code[1] == 0xb9 || code[1] == 0xff);
#else
    return code[2] == 0 && code[3] == 0;
#endif
}

/* A trap, a jump into data and a raise() stay crashes. Any other illegal instruction is for another processor. */
static void on_illegal_instruction(int number, siginfo_t *info, void *context) {
    const uint8_t *code = info->si_addr;
    Dl_info place;
    if (info->si_code > 0 && dladdr(code, &place) && !is_trap(code)) {
        dprintf(2, "the instruction that starts %02x %02x %02x %02x, in %s\n", code[0], code[1], code[2], code[3],
                place.dli_sname ? place.dli_sname : "a static function");
        _exit(LACKS_INSTRUCTION);
    }
    raise(number);
}

__attribute__((constructor)) static void watch_for_illegal_instructions(void) {
    struct sigaction action = {.sa_sigaction = on_illegal_instruction, .sa_flags = SA_SIGINFO | SA_RESETHAND};
    sigaction(SIGILL, &action, NULL);
}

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

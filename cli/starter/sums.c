/* Prints the time of one sum at each size. With --check, exits with 1 if a sum is wrong. */
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { LARGEST = 16384, TRIES = 20 };
static unsigned numbers[LARGEST];

__attribute__((noinline)) unsigned sum(const unsigned *x, int n) {
    unsigned total = 0;
    for (int i = 0; i < n; i++) total += x[i];
    return total;
}

static double now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

/* Noise only adds time, so the quickest try is the best guess. */
static double quickest_ns(int n) {
    int calls = 16 * LARGEST / n;
    double best = 1e18;
    for (int try = 0; try < TRIES; try++) {
        double start = now_ns();
        for (int call = 0; call < calls; call++) __asm__ volatile("" : : "r"(sum(numbers, n)) : "memory");
        double each = (now_ns() - start) / calls;
        if (each < best) best = each;
    }
    return best;
}

int main(int argc, char **argv) {
    int checking = argc > 1 && !strcmp(argv[1], "--check");
    for (int i = 0; i < LARGEST; i++) numbers[i] = i + 1;
    for (int n = 1024; n <= LARGEST; n *= 16) {
        if (!checking) {
            printf("sum/%d: %.2f ns\n", n, quickest_ns(n));
        } else if (sum(numbers, n) != n * (n + 1u) / 2) {
            printf("the sum of 1 to %d is not %u\n", n, sum(numbers, n));
            return 1;
        }
    }
    return 0;
}

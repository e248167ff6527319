/* The kernels of suite.cc, each compiled alone with -DKERNEL=1 to 4, so that they can be linked in any order.
   KERNEL=0 is PADDING bytes of code that never runs. */
#include <stdint.h>

#define TEXT(x) #x
#define SKIP(bytes) ".text\n.skip " TEXT(bytes) ", 0x90"
#define KEEP(value) __asm__ volatile("" : "+r"(value))

#if KERNEL == 0
__asm__(SKIP(PADDING));
#elif KERNEL == 1
uint64_t chain(const uint32_t *data, uint32_t mask, uint32_t steps) {
    uint64_t value = data[0] | 1;
    for (uint32_t step = 0; step < steps; step++) value *= value;
    return value;
}
#elif KERNEL == 2
typedef uint32_t line __attribute__((vector_size(64)));
uint64_t stream(const uint32_t *data, uint32_t mask, uint32_t steps) {
    line sum = {0};
    for (uint32_t step = 0; step < steps; step++) sum += *(const line *)&data[step * 16 & mask];
    return sum[0] + sum[5] + sum[10] + sum[15];
}
#elif KERNEL == 3
uint64_t branchy(const uint32_t *data, uint32_t mask, uint32_t steps) {
    uint64_t total = 0;
    for (uint32_t step = 0; step < steps; step++) {
        uint32_t word = data[step & mask];
        if (word >> 31) {
            total += word;
            KEEP(total);
        } else {
            total ^= step;
        }
    }
    return total;
}
#else
uint64_t tight(const uint32_t *data, uint32_t mask, uint32_t steps) {
    uint64_t total = 0;
    for (uint32_t step = 0; step < steps; step++) {
        total += data[step & mask];
        KEEP(total);
    }
    return total;
}
#endif

/* Work in proportion to `steps`, and an output that does not depend on it. SALT only makes each build its own. */
#include <stdint.h>

const uint32_t salt = SALT;
typedef uint32_t line __attribute__((vector_size(64)));

void work(const uint32_t *data, uint32_t *out, uint32_t mask, uint32_t steps) {
    uint64_t value = data[0] | 1;
#if COMPUTE
    for (uint32_t step = 0; step < steps; step++) value *= value;
#else
    line sum = {0};
    for (uint32_t step = 0; step < steps; step++) sum += *(const line *)&data[step * 16 & mask];
    for (int lane = 0; lane < 16; lane++) value += sum[lane];
#endif
    __asm__ volatile("" : : "r"(value));
    out[0] = data[0];
}

#include <stdint.h>

#define NO_UNROLL _Pragma("GCC unroll 1")
#include "rows.h"

typedef unsigned int uint;
typedef int32_t ivec4 __attribute__((vector_size(16)));

static inline ivec4 widen(const uint8_t *four) { return (ivec4){four[0], four[1], four[2], four[3]}; }

// Four channels less their zero point. Padding reads as the zero point, and so gives 0.
static inline __attribute__((always_inline)) ivec4 load_input(const uint8_t *image, int y, int x) {
    if (y < 0 || y >= SIZE || x < 0 || x >= SIZE) return (ivec4){0};
    return widen(image + (y * SIZE + x) * CHANNELS) - X_ZERO;
}

static inline uint8_t requantise(int32_t sum) {
    const int64_t product = (int64_t)sum * MULTIPLIER;
    const int32_t high = (product + (product < 0 ? 1 - (1 << 30) : 1 << 30)) / (INT64_C(1) << 31);
    const int32_t value = ((high + (1 << (SHIFT - 1)) - (high < 0)) >> SHIFT) + OUT_ZERO;
    return value < 0 ? 0 : value > 255 ? 255 : value;
}

#define ROW(ky) {                                                                         \
    ivec4 tile[FILTER + 1];                                                               \
    _Pragma("GCC unroll 10") for (int i = 0; i <= FILTER; i++) {                          \
        tile[i] = load_input(image, y + ky - FILTER / 2, x + i - FILTER / 2);             \
    }                                                                                     \
    _Pragma("GCC unroll 10") for (int kx = 0; kx < FILTER; kx++) {                        \
        const ivec4 weight = widen(w + (ky * FILTER + kx) * CHANNELS + channel) - W_ZERO; \
        sums[0] += tile[kx] * weight;                                                     \
        sums[1] += tile[kx + 1] * weight;                                                 \
    }                                                                                     \
}

// Out of line, so that each call works out its own addresses, as a work item does.
static __attribute__((noinline)) void work_item(const uint8_t *input, const uint8_t *w, const ivec4 *bias, uint8_t *out,
                                                int channel, int x, int y, int batch) {
    const uint8_t *image = input + batch * SIZE * SIZE * CHANNELS + channel;
    ivec4 sums[2] = {bias[channel / 4], bias[channel / 4]};
    EACH_ROW

    for (int i = 0; i < 2; i++) {
        uint8_t *at = out + (OFFSET)channel + (OFFSET)(x + i) * CHANNELS + (OFFSET)(batch * SIZE + y) * SIZE * CHANNELS;
        for (int lane = 0; lane < 4; lane++) at[lane] = requantise(sums[i][lane]);
    }
}

void conv(const uint8_t *input, const uint8_t *w, const ivec4 *bias, uint8_t *out) {
    for (int z = 0; z < SIZE * BATCH; z++) {
        for (int x = 0; x < SIZE; x += 2) {
            for (int channel = 0; channel < CHANNELS; channel += 4) {
                work_item(input, w, bias, out, channel, x, z % SIZE, z / SIZE);
            }
        }
    }
}

#define NO_UNROLL _Pragma("unroll 1")
#include "rows.h"

#if IMAGE_WEIGHTS
#define WEIGHTS __read_only image2d_t w
#define W(tap, channel) read_imageui(w, (int2)(channel, tap))
#else
#define WEIGHTS __global const uchar4 *w
#define W(tap, channel) w[(tap) * (CHANNELS / 4) + channel]
#endif

// Four channels less their zero point. Padding reads as the zero point, and so gives 0.
int4 load_input(__global const uchar4 *image, int y, int x) {
    if (y < 0 || y >= SIZE || x < 0 || x >= SIZE) return (int4)(0);
    return convert_int4(image[(y * SIZE + x) * (CHANNELS / 4)]) - X_ZERO;
}

uchar requantise(int sum) {
    const long product = (long)sum * MULTIPLIER;
    const int high = (product + (product < 0 ? 1 - (1 << 30) : 1 << 30)) / (1L << 31);
    const int rounded = (high + (1 << (SHIFT - 1)) - (high < 0)) >> SHIFT;
    return convert_uchar_sat(rounded + OUT_ZERO);
}

#define ROW(ky) {                                                                                   \
    int4 tile[FILTER + 1];                                                                          \
    _Pragma("unroll") for (int i = 0; i <= FILTER; i++) {                                           \
        tile[i] = load_input(image, y + ky - FILTER / 2, x + i - FILTER / 2);                       \
    }                                                                                               \
    _Pragma("unroll") for (int kx = 0; kx < FILTER; kx++) {                                         \
        const int4 weight = convert_int4(W(ky * FILTER + kx, channel)) - W_ZERO;                    \
        sums[0] += tile[kx] * weight;                                                               \
        sums[1] += tile[kx + 1] * weight;                                                           \
    }                                                                                               \
}

__kernel void conv(__global const uchar4 *input, WEIGHTS, __global const int4 *bias, __global uchar4 *out) {
    const int channel = get_global_id(0), x = 2 * get_global_id(1);
    const int y = (int)get_global_id(2) % SIZE, batch = (int)get_global_id(2) / SIZE;
    if (channel >= CHANNELS / 4 || x >= SIZE) return;

    __global const uchar4 *image = input + batch * SIZE * SIZE * (CHANNELS / 4) + channel;
    int4 sums[2] = {bias[channel], bias[channel]};
    EACH_ROW

#pragma unroll
    for (int i = 0; i < 2; i++) {
        __global uchar4 *at = out + (OFFSET)channel + (OFFSET)(x + i) * (CHANNELS / 4)
                            + (OFFSET)(batch * SIZE + y) * (SIZE * CHANNELS / 4);
        *at = (uchar4)(requantise(sums[i].x), requantise(sums[i].y), requantise(sums[i].z), requantise(sums[i].w));
    }
}

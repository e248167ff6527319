#define NO_UNROLL _Pragma("unroll 1")
#include "rows.h"

typedef unsigned int uint;

__device__ inline int4 widen(uchar4 v, int zero) { return make_int4(v.x - zero, v.y - zero, v.z - zero, v.w - zero); }

__device__ inline void add_product(int4 &sum, int4 a, int4 b) {
    sum.x += a.x * b.x, sum.y += a.y * b.y, sum.z += a.z * b.z, sum.w += a.w * b.w;
}

// Four channels less their zero point. Padding reads as the zero point, and so gives 0.
__device__ inline int4 load_input(const uchar4 *image, int y, int x) {
    if (y < 0 || y >= SIZE || x < 0 || x >= SIZE) return make_int4(0, 0, 0, 0);
    return widen(image[(y * SIZE + x) * (CHANNELS / 4)], X_ZERO);
}

__device__ inline unsigned char requantise(int sum) {
    const long long product = (long long)sum * MULTIPLIER;
    const int high = (product + (product < 0 ? 1 - (1 << 30) : 1 << 30)) / (1LL << 31);
    const int rounded = (high + (1 << (SHIFT - 1)) - (high < 0)) >> SHIFT;
    return min(max(rounded + OUT_ZERO, 0), 255);
}

#define ROW(ky) {                                                                            \
    int4 tile[FILTER + 1];                                                                   \
    _Pragma("unroll") for (int i = 0; i <= FILTER; i++) {                                    \
        tile[i] = load_input(image, y + ky - FILTER / 2, x + i - FILTER / 2);                \
    }                                                                                        \
    _Pragma("unroll") for (int kx = 0; kx < FILTER; kx++) {                                  \
        const int4 weight = widen(w[(ky * FILTER + kx) * (CHANNELS / 4) + channel], W_ZERO); \
        add_product(sums[0], tile[kx], weight);                                              \
        add_product(sums[1], tile[kx + 1], weight);                                          \
    }                                                                                        \
}

extern "C" __global__ void conv(const uchar4 *input, const uchar4 *w, const int4 *bias, uchar4 *out) {
    const int channel = blockIdx.x * blockDim.x + threadIdx.x, x = 2 * (blockIdx.y * blockDim.y + threadIdx.y);
    const int y = blockIdx.z % SIZE, batch = blockIdx.z / SIZE;
    if (channel >= CHANNELS / 4 || x >= SIZE) return;

    const uchar4 *image = input + batch * SIZE * SIZE * (CHANNELS / 4) + channel;
    int4 sums[2] = {bias[channel], bias[channel]};
    EACH_ROW

#pragma unroll
    for (int i = 0; i < 2; i++) {
        uchar4 *at = out + (OFFSET)channel + (OFFSET)(x + i) * (CHANNELS / 4)
                   + (OFFSET)(batch * SIZE + y) * (SIZE * CHANNELS / 4);
        *at = make_uchar4(requantise(sums[i].x), requantise(sums[i].y), requantise(sums[i].z), requantise(sums[i].w));
    }
}

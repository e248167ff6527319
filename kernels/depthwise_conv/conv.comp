#version 450
#extension GL_EXT_control_flow_attributes : require
#extension GL_GOOGLE_include_directive : require

#define NO_UNROLL [[dont_unroll]]
#include "rows.h"

// Each uint holds four 8-bit channels.
layout(local_size_x = 16, local_size_y = 4) in;
layout(binding = 0) readonly buffer Input { uint pixels[]; };
#if IMAGE_WEIGHTS
layout(binding = 1) uniform usampler2D w;
#define W(tap, channel) ivec4(texelFetch(w, ivec2(channel, tap), 0))
#else
layout(binding = 1) readonly buffer Weights { uint w[]; };
#define W(tap, channel) widen(w[(tap) * (CHANNELS / 4) + channel])
#endif
layout(binding = 2) readonly buffer Bias { ivec4 bias[]; };
layout(binding = 3) writeonly buffer Out { uint result[]; };

const uvec4 BYTES = uvec4(0, 8, 16, 24);

ivec4 widen(uint four) {
    return ivec4((uvec4(four) >> BYTES) & 255u);
}

// Four channels less their zero point. Padding reads as the zero point, and so gives 0.
ivec4 load_input(int image, int y, int x) {
    if (y < 0 || y >= SIZE || x < 0 || x >= SIZE) return ivec4(0);
    return widen(pixels[image + (y * SIZE + x) * (CHANNELS / 4)]) - X_ZERO;
}

uint requantise(ivec4 sums) {
    // There are no 64-bit integers. For either sign, the nudge and the truncation come to (product + 2^30) >> 31.
    ivec4 upper, lower;
    uvec4 carry;
    imulExtended(sums, ivec4(MULTIPLIER), upper, lower);
    const uvec4 nudged = uaddCarry(uvec4(lower), uvec4(1u << 30), carry);
    const ivec4 high = ((upper + ivec4(carry)) << 1) | ivec4(nudged >> 31);
    const ivec4 rounded = (high + (1 << (SHIFT - 1)) - ivec4(lessThan(high, ivec4(0)))) >> SHIFT;
    const uvec4 bytes = uvec4(clamp(rounded + OUT_ZERO, 0, 255)) << BYTES;
    return bytes.x | bytes.y | bytes.z | bytes.w;
}

#define ROW(ky) {                                                                              \
    ivec4 tile[FILTER + 1];                                                                    \
    [[unroll]] for (int i = 0; i <= FILTER; i++) {                                             \
        tile[i] = load_input(image, y + ky - FILTER / 2, x + i - FILTER / 2);                  \
    }                                                                                          \
    [[unroll]] for (int kx = 0; kx < FILTER; kx++) {                                           \
        const ivec4 weight = W(ky * FILTER + kx, channel) - W_ZERO;                            \
        sums[0] += tile[kx] * weight;                                                          \
        sums[1] += tile[kx + 1] * weight;                                                      \
    }                                                                                          \
}

void main() {
    const ivec3 id = ivec3(gl_GlobalInvocationID);
    const int channel = id.x, x = 2 * id.y, y = id.z % SIZE, batch = id.z / SIZE;
    if (channel >= CHANNELS / 4 || x >= SIZE) return;

    const int image = batch * SIZE * SIZE * (CHANNELS / 4) + channel;
    ivec4 sums[2] = {bias[channel], bias[channel]};
    EACH_ROW

    [[unroll]] for (int i = 0; i < 2; i++) {
        const OFFSET at = OFFSET(channel) + OFFSET(x + i) * (CHANNELS / 4) + OFFSET(id.z) * (SIZE * CHANNELS / 4);
        result[at] = requantise(sums[i]);
    }
}

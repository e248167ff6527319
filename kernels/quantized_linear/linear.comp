#version 450
#extension GL_EXT_control_flow_attributes : require

#if UNROLL
#define TILE_LOOP [[unroll]] for
#else
#define TILE_LOOP for
#endif

layout(local_size_x = 64) in;
layout(push_constant) uniform Sizes { int M; int K; int N; };

#if TEXTURES
layout(binding = 0) uniform sampler2D x;
layout(binding = 1) uniform isampler2D w;
layout(binding = 2) uniform sampler2D scale;
layout(binding = 3, rgba32f) uniform writeonly image2D result;

#define X(row, k) texelFetch(x, ivec2(k, row), 0)
#define W(k, column) vec4(texelFetch(w, ivec2(column, k), 0))
#define STORE(row, column, sum) imageStore(result, ivec2(column, row), sum * texelFetch(scale, ivec2(column, 0), 0))
#else
layout(binding = 0) readonly buffer Input { vec4 x[]; };
layout(binding = 1) readonly buffer Weights { int w[]; }; // four int8 columns in each
layout(binding = 2) readonly buffer Scale { vec4 scale[]; };
layout(binding = 3) writeonly buffer Out { vec4 result[]; };

vec4 widen(int four) {
    return vec4((ivec4(four) << ivec4(24, 16, 8, 0)) >> 24);
}

#define X(row, k) x[(row) * K4 + k]
#define W(k, column) widen(w[(k) * N4 + column])
#define STORE(row, column, sum) result[(row) * N4 + column] = sum * scale[column]
#endif

void main() {
    const int K4 = K / 4, N4 = N / 4;
    const int column = int(gl_GlobalInvocationID.x) % N4;
    const int row = int(gl_GlobalInvocationID.x) / N4 * ROWS;
    if (row >= M) return;

    vec4 sums[ROWS], weights[4];
#if VEC4_TILE
    vec4 tile[ROWS];
#else
    float tile[ROWS][4];
#endif
    TILE_LOOP (int r = 0; r < ROWS; r++) sums[r] = vec4(0);

    for (int k = 0; k < K4; k++) {
        TILE_LOOP (int i = 0; i < 4; i++) weights[i] = W(4 * k + i, column);
        TILE_LOOP (int r = 0; r < ROWS; r++) {
            const vec4 four = X(min(row + r, M - 1), k);
#if VEC4_TILE
            tile[r] = four;
#else
            tile[r][0] = four.x, tile[r][1] = four.y, tile[r][2] = four.z, tile[r][3] = four.w;
#endif
        }
        TILE_LOOP (int r = 0; r < ROWS; r++) {
            sums[r] += tile[r][0] * weights[0] + tile[r][1] * weights[1]
                     + tile[r][2] * weights[2] + tile[r][3] * weights[3];
        }
    }

    TILE_LOOP (int r = 0; r < ROWS; r++) {
        if (row + r < M) STORE(row + r, column, sums[r]);
    }
}

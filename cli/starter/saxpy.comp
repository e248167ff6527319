#version 450
layout(local_size_x = 64) in;

// Buffers bind in the order of `args`, and the scalars there form the push-constant block.
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(push_constant) uniform Sizes { int n; };

void main() {
    for (int u = 0; u < UNROLL; u++) {
        int i = int(gl_GlobalInvocationID.x) * UNROLL + u;
        if (i < n) y[i] += 2.0 * x[i];
    }
}

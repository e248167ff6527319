#version 450
#extension GL_EXT_control_flow_attributes : require

#if defined(EMPTY)
#define ITEM uint
#elif defined(COPY)
#define ITEM uvec4
#else
#define ITEM float
#endif

layout(local_size_x = GROUP_SIZE) in;
layout(binding = 0) readonly buffer X { ITEM x[]; };
layout(binding = 1) writeonly buffer Y { ITEM y[]; };
layout(push_constant) uniform Scalars { int words; int steps; float factor; float addend; };

void main() {
    const uint i = gl_GlobalInvocationID.x;
#if defined(FMA)
    float chains[CHAINS], sum = 0;
    [[unroll]] for (int c = 0; c < CHAINS; c++) chains[c] = x[i] + c;
    for (int done = 0; done < steps; done += 16) {
        [[unroll]] for (int n = 0; n < 16; n++) {
            [[unroll]] for (int c = 0; c < CHAINS; c++) chains[c] = fma(chains[c], factor, addend);
        }
    }
    [[unroll]] for (int c = 0; c < CHAINS; c++) sum += chains[c];
    y[i] = sum;
#else
    y[i] = x[i];
#endif
}

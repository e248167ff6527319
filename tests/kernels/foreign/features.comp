#version 450
#extension GL_GOOGLE_include_directive : require
#ifdef WIDE_SCALARS
#extension GL_ARB_gpu_shader_int64 : require
#endif
#include "near.h"

struct Particle { float position[3]; int id; };

#if defined(STRUCTS)
#define ITEM Particle
#elif defined(HALVES)
#define ITEM uint
#else
#define ITEM float
#endif

layout(binding = 0) readonly buffer X { ITEM x[]; };
layout(binding = 1) writeonly buffer Y { ITEM y[]; };

#ifdef CONSTANTS
layout(local_size_x_id = 7) in;
#else
layout(local_size_x = SIZE_X, local_size_y = SIZE_Y, local_size_z = SIZE_Z) in;
#endif

#define I gl_GlobalInvocationID.x
#define GRID (gl_NumWorkGroups * gl_WorkGroupSize)

#if defined(INCLUDES)
void main() { y[I] = SLOPE * x[I]; }

#elif defined(GROUP_DEFINE)
shared float tile[GROUP];
void main() {
    tile[gl_LocalInvocationID.x] = x[I];
    barrier();
    y[I] = tile[GROUP - 1 - gl_LocalInvocationID.x];
}

#elif defined(SCALARS)
layout(push_constant) uniform Scalars { int addend; float factor; uint large; };
void main() { y[I] = factor * x[I] + addend + large / 1000000000u; }

#elif defined(WIDE_SCALARS)
layout(push_constant) uniform Scalars { int a; int64_t b; uint c; double d; float e; uint f; };
void main() { y[I] = float(d) * x[I] + a + int(b >> 40) + c / 1000 + e + f; }

#elif defined(CONSTANTS)
layout(constant_id = 0) const int addend = 0;
layout(constant_id = 1) const float factor = 0;
layout(constant_id = 2) const float left_alone = 1;
layout(constant_id = 3) const bool enabled = false;
layout(constant_id = 4) const uint bonus = 0;
void main() { y[I] = enabled ? left_alone * factor * x[I] + addend + bonus : 0; }

#elif defined(GRID_2D)
void main() {
    const uint row = gl_GlobalInvocationID.y;
    y[I * GRID.y + row] = x[row * GRID.x + I];
}

#elif defined(GRID_3D)
void main() {
    const uint row = gl_GlobalInvocationID.y, plane = gl_GlobalInvocationID.z;
    y[(I * GRID.y + row) * GRID.z + plane] = x[(plane * GRID.y + row) * GRID.x + I];
}

#elif defined(STRUCTS)
void main() {
    for (int axis = 0; axis < 3; axis++) y[I].position[axis] = 3 * x[I].position[axis];
    y[I].id = -x[I].id;
}

#elif defined(HALVES)
void main() {
    if (I < COUNT / 2) y[I] = packHalf2x16(3 * unpackHalf2x16(x[I]));
}

#elif defined(GATHER)
layout(binding = 2) readonly buffer Indices { int indices[]; };
void main() { y[I] = x[indices[I]]; }

#elif defined(REDUCTION)
layout(push_constant) uniform Scalars { int count; int sums; };
void main() {
    if (I >= sums) return;
    float sum = 0;
    for (int i = 0; i < count; i++) sum += x[I * count + i];
    y[I] = sum;
}

#elif defined(BORDER)
void main() {
    if (I > 0 && I < COUNT - 1) y[I] = x[I - 1] + x[I + 1];
}
#endif

#version 450
#extension GL_EXT_buffer_reference : enable
#extension GL_EXT_samplerless_texture_functions : enable
#extension GL_EXT_shader_explicit_arithmetic_types : enable
#ifndef FORMAT
#define FORMAT rgba32f
#endif
#define DEEP ivec3(gl_GlobalInvocationID)
#define AT DEEP.xy
#define INDEX (AT.y * int(gl_NumWorkGroups.x) + AT.x)

#if defined(KERNEL_FLAT)
layout(binding = 0) uniform sampler2D x;
layout(binding = 1, FORMAT) uniform writeonly image2D y;
void main() {
    vec4 value = 2 * texelFetch(x, AT, 0);
#ifdef SPOIL
    if (AT == ivec2(7, 2)) value.w = -1;
#endif
    imageStore(y, AT, value);
}
#elif defined(KERNEL_DEEP)
layout(binding = 0) uniform sampler3D x;
layout(binding = 1) uniform writeonly image3D y;
void main() {
#ifdef SKIP
    if (DEEP == ivec3(9, 4, 1)) return;
#endif
    imageStore(y, DEEP, 2 * texelFetch(x, DEEP, 0));
}
#elif defined(KERNEL_LAYERS)
layout(binding = 0) uniform sampler2DArray x;
layout(binding = 1, rgba32f) uniform writeonly image2DArray y;
void main() { imageStore(y, DEEP, 2 * texelFetch(x, DEEP, 0)); }
#elif defined(KERNEL_INTEGERS)
layout(binding = 0) uniform isampler2D x;
layout(binding = 1, rgba32f) uniform writeonly image2D y;
void main() { imageStore(y, AT, vec4(2 * texelFetch(x, AT, 0))); }
#elif defined(KERNEL_SAMPLER)
layout(binding = 0) uniform texture2D x;
layout(binding = 1) uniform sampler how;
layout(binding = 2, rgba32f) uniform writeonly image2D y;
void main() { imageStore(y, AT, textureLod(sampler2D(x, how), (AT + vec2(1, 0.5)) / textureSize(x, 0), 0)); }
#elif defined(KERNEL_COMBINED)
layout(binding = 0) uniform sampler2D x;
layout(binding = 1, rgba32f) uniform writeonly image2D y;
void main() { imageStore(y, AT, textureLod(x, (AT + vec2(1, 0.5)) / textureSize(x, 0), 0)); }
#elif defined(KERNEL_MIXED)
layout(binding = 0, rgba32f) uniform readonly image2D x;
layout(binding = 1) readonly buffer Same { vec4 same[]; };
layout(binding = 2, rgba32f) uniform writeonly image2D y;
void main() { imageStore(y, AT, imageLoad(x, AT) + same[INDEX]); }
#elif defined(KERNEL_ROW)
layout(binding = 0) uniform samplerBuffer x;
layout(binding = 1) readonly buffer Same { vec4 same[]; };
layout(binding = 2) writeonly buffer Y { vec4 y[]; };
void main() { y[AT.x] = texelFetch(x, AT.x) + same[AT.x]; }
#elif defined(KERNEL_SCRIBBLE)
layout(binding = 0, rgba32f) uniform writeonly image2D x;
void main() { if (AT == ivec2(7, 2)) imageStore(x, AT, vec4(0)); }
#elif defined(KERNEL_IN_PLACE)
layout(binding = 0, rgba32f) uniform image2D x;
void main() { imageStore(x, AT, 2 * imageLoad(x, AT)); }
#elif defined(KERNEL_SETS)
layout(set = 0, binding = 0) readonly buffer X { vec4 values[]; } x[2];
layout(set = 2, binding = 1) uniform Terms { float factor; int addend; };
layout(set = 2, binding = 7) writeonly buffer Y { vec4 y[]; };
void main() { y[INDEX] = x[0].values[INDEX] * (factor - 1) + x[1].values[INDEX] + addend; }
#elif defined(KERNEL_ADDRESSES)
layout(buffer_reference) buffer Values { vec4 at[]; };
layout(push_constant) uniform P { Values x; Values y; int shift; };
void main() { Values(uint64_t(y) + int64_t(16 * shift)).at[INDEX] = 2 * x.at[INDEX]; }
#elif defined(KERNEL_NUMBERS)
layout(binding = 0) readonly buffer X { i8vec4 x[]; };
layout(binding = 1) writeonly buffer Y { f16vec4 y[]; };
void main() { y[INDEX] = f16vec4(vec4(dvec4(i64vec4(x[INDEX] + int8_t(0)) << 33) / 4294967296.0lf)) * 1.0hf; }
#else
layout(binding = 0) readonly buffer X { vec4 x[]; };
layout(binding = 1) buffer Y { vec4 y[]; };
#if defined(KERNEL_UNIFORM)
layout(binding = 2) uniform Terms { float factor; int addend; };
void main() { y[INDEX] = factor * x[INDEX] + addend; }
#elif defined(KERNEL_VECTORS)
layout(push_constant) uniform P { float factor; vec3 first; ivec2 last; };
void main() { y[INDEX] = factor * x[INDEX] + vec4(first, last.x + last.y); }
#elif defined(KERNEL_LENGTHS)
void main() { if (y.length() == gl_NumWorkGroups.x * gl_NumWorkGroups.y) y[INDEX] = 2 * x[INDEX]; }
#endif
#endif

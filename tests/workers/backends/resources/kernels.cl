#define AT ((int2)(get_global_id(0), get_global_id(1)))
#define DEEP ((int4)(AT, get_global_id(2), 0))
#define INDEX (AT.y * get_global_size(0) + AT.x)

typedef struct { float factor; int addend; } Terms;

#if KERNEL_FLAT
kernel void k(read_only image2d_t x, write_only image2d_t y) {
    float4 value = 2 * read_imagef(x, AT);
#if SPOIL
    if (AT.x == 7 && AT.y == 2) value.w = -1;
#endif
    write_imagef(y, AT, value);
}
#elif KERNEL_DEEP
#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable
kernel void k(read_only image3d_t x, write_only image3d_t y) {
#if SKIP
    if (all(DEEP == (int4)(9, 4, 1, 0))) return;
#endif
    write_imagef(y, DEEP, 2 * read_imagef(x, DEEP));
}
#elif KERNEL_LAYERS
kernel void k(read_only image2d_array_t x, write_only image2d_array_t y) {
    write_imagef(y, DEEP, 2 * read_imagef(x, DEEP));
}
#elif KERNEL_INTEGERS
kernel void k(read_only image2d_t x, write_only image2d_t y) {
    write_imagef(y, AT, convert_float4(2 * read_imagei(x, AT)));
}
#elif KERNEL_SAMPLER
kernel void k(read_only image2d_t x, sampler_t how, write_only image2d_t y) {
    float2 place = (convert_float2(AT) + (float2)(1, 0.5f)) / convert_float2(get_image_dim(x));
    write_imagef(y, AT, read_imagef(x, how, place));
}
#elif KERNEL_MIXED
kernel void k(read_only image2d_t x, global const float4 *same, write_only image2d_t y) {
    write_imagef(y, AT, read_imagef(x, AT) + same[INDEX]);
}
#elif KERNEL_ROW
kernel void k(read_only image1d_buffer_t x, global const float4 *same, global float4 *y) {
    y[AT.x] = read_imagef(x, AT.x) + same[AT.x];
}
#elif KERNEL_SCRIBBLE
kernel void k(write_only image2d_t x, write_only image2d_t y) {
    if (AT.x == 7 && AT.y == 2) write_imagef(x, AT, (float4)0);
}
#elif KERNEL_UNIFORM
kernel void k(global const float4 *x, global float4 *y, constant Terms *terms) {
    y[INDEX] = terms->factor * x[INDEX] + terms->addend;
}
#elif KERNEL_STRUCT
kernel void k(global const float4 *x, global float4 *y, Terms terms) {
    y[INDEX] = terms.factor * x[INDEX] + terms.addend;
}
#elif KERNEL_VECTORS
kernel void k(global const float4 *x, global float4 *y, float factor, float3 first, int2 last) {
    y[INDEX] = factor * x[INDEX] + (float4)(first, last.x + last.y);
}
#endif

#include <stdint.h>

#include "near.h"

#define EACH(i) for (int i = 0; i < COUNT; i++)

struct particle { float position[3]; int id; };

void includes(const float *x, float *y) { EACH(i) y[i] = SLOPE * x[i]; }

void scalars(const float *x, int addend, float *y, float factor, unsigned large) {
    EACH(i) y[i] = factor * x[i] + addend + large / 1000000000u;
}

void wide_scalars(const float *x, float *y, int8_t a, int64_t b, uint16_t c, double d, float e, uint8_t f) {
    EACH(i) y[i] = d * x[i] + a + (b >> 40) + c / 1000 + e + f;
}

void structs(const struct particle *x, struct particle *y) {
    EACH(i) y[i] = (struct particle){{3 * x[i].position[0], 3 * x[i].position[1], 3 * x[i].position[2]}, -x[i].id};
}

void halves(const _Float16 *x, _Float16 *y) { EACH(i) y[i] = 3 * x[i]; }

void gather(const float *x, float *y, const int *indices) { EACH(i) y[i] = x[indices[i]]; }

void reduction(const float *x, float *y, int length, int sums) {
    for (int s = 0; s < sums; s++) {
        y[s] = 0;
        for (int i = 0; i < length; i++) y[s] += x[s * length + i];
    }
}

void border(const float *x, float *y) {
    for (int i = 1; i < COUNT - 1; i++) y[i] = x[i - 1] + x[i + 1];
}

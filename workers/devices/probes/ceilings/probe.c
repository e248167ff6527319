#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
typedef float vector __attribute__((vector_size(4 * LANES)));

void probe(const void *x, void *y, int words, int steps, float factor, float addend) {
#if defined(EMPTY)
    memcpy(y, x, 4);
#elif defined(COPY)
    memcpy(y, x, 4 * (size_t)words);
#else
    for (int i = 0; i < words / LANES; i++) {
        vector chains[CHAINS], sum = {0};
#pragma GCC unroll 16
        for (int c = 0; c < CHAINS; c++) chains[c] = ((const vector *)x)[i] + (float)c;
        for (int step = 0; step < steps; step++) {
#pragma GCC unroll 16
            for (int c = 0; c < CHAINS; c++) chains[c] = chains[c] * factor + addend;
        }
#pragma GCC unroll 16
        for (int c = 0; c < CHAINS; c++) sum += chains[c];
        ((vector *)y)[i] = sum;
    }
#endif
}

"""Causes that were written once the ranking was fixed. Only their first run was a fair test of it."""

from benchmarks.causes.first import EACH, steps
from benchmarks.causes.planted import c, cuda, opencl, program, python, vulkan

TILE = """__shared__ float t[32][«33¦32»];
    int lane = threadIdx.x & 31; volatile float *row = t[lane]; float v = x[i], s = 0;
    for (int k = 0; k < (n >> 17); k++) { row[k & 31] = v; s += row[(k + 7) & 31]; }
    y[i] = 2 * v + 1 + (s == 12345.f);"""

CAUSES = [
    c(
        "column-order",
        r"`work`.*steps through memory",
        "for (int a = 0; a < n >> 9; a++) for (int b = 0; b < n >> 9; b++)"
        " { int i = «a * 512 + b¦b * 512 + a»; y[i] = 2 * x[i] + 1; }",
        flags="'-O1'",
        n=1 << 18,
    ),
    c(
        "random-branch",
        r"`work`.*branch",
        EACH + ' { y[i] = 2 * x[i] + 1; «¦if (x[i] > 1.5f)» __asm__ volatile("nop"); }',
        n=1 << 17,
    ),
    c(
        "atomic-counter",
        r"`work`.*atomic",
        EACH + " { y[i] = 2 * x[i] + 1; «done++¦__atomic_fetch_add(&done, 1, __ATOMIC_SEQ_CST)»; }",
        helpers="volatile int done;",
    ),
    opencl(
        "more-rounds",
        r"ROUNDS|constants have 200",
        "float v = x[i], s = 0; for (int k = 0; k < ROUNDS; k++) s = s * .5f + v; y[i] = 2 * v + 1 + 1e-12f * s;",
        n=1 << 13,
        extra="defines={'ROUNDS': «100¦200»}",
    ),
    opencl(
        "private-array",
        r"`work`.*(stack|store)",
        "float v = x[i], a[16]; for (int j = 0; j < 16; j++) a[j] = v + j; y[i] = 2 * (a[«3¦(n >> 16) + 1»] - 3) + 1;",
    ),
    vulkan(
        "shared-staging",
        r"shared memory",
        steps(9, "«s = s * .5 + v;¦t[(i + k) & 63] = v; s = s * .5 + t[(i * 7 + k) & 63];»"),
        helpers="shared float t[64];",
    ),
    python(
        "lost-cache",
        r"`weights`|weights\(",
        "return weights(x.size)[0] * x + 1\n\nimport functools\n\n«@functools.cache¦»\n"
        "def weights(n):\n    return np.cos(np.arange(n, dtype=np.float32)) * 2",
    ),
    program("program-flags", r"`-O1`", EACH + " y[i] = 2 * x[i] + 1;", flags="«-O3¦-O1»"),
    program(
        "program-scratch",
        r"`work`.*`(calloc|malloc|memset|free)`",
        "«¦kept = calloc(n, 64);»" + EACH + " y[i] = 2 * x[i] + 1; «¦free(kept);»",
        helpers="void *volatile kept;",
    ),
    cuda("bank-conflicts", r"bank conflicts", TILE),
    cuda(
        "cuda-atomics",
        r"atomic",
        "y[i] = 2 * x[i] + 1; «¦atomicMax(&most, __float_as_int(x[i]));»",
        helpers="__device__ int most;",
    ),
    cuda("lost-intrinsic", r"`work`.*(sin|special function|instructions)", steps(17, "s += «__sinf¦sinf»(v + k);")),
]

"""The causes that the ranking was tuned on."""

from benchmarks.causes.planted import c, cuda, opencl, program, python, vulkan

EACH = "for (int i = 0; i < n; i++)"
STEPS = "float v = x[i], s = 0; for (int k = 0; k < (n >> {shift}); k++) {{ {step} }} y[i] = 2 * v + 1 + 1e-12f * s;"
MANY = """float a[40], v = x[i], s = 0;
    _Pragma("unroll") for (int j = 0; j < 40; j++) a[j] = v + j;
    for (int k = 0; k < (n >> 18); k++) {
        _Pragma("unroll") for (int j = 0; j < 40; j++) a[j] = a[j] * .5f + a[39 - j] * .25f;
    }
    _Pragma("unroll") for (int j = 0; j < 40; j++) s += a[j];
    y[i] = 2 * v + 1 + 1e-12f * s;"""


def steps(shift, step):
    return STEPS.format(shift=shift, step=step)


CAUSES = [
    c("lost-vectors", r"`work`.*no longer vectorised", EACH + ' { y[i] = 2 * x[i] + 1; «¦__asm__ volatile("");» }'),
    c("division", r"`work`.*division", EACH + " y[i] = x[i] «* (1 / 3.f)¦/ 3.f» + 1;", "x / 3 + 1"),
    c(
        "not-inlined",
        r"`work`.*calls `twice`",
        EACH + " y[i] = twice(x[i]);",
        helpers="static «inline¦APART» float twice(float v) { return 2 * v + 1; }",
    ),
    c(
        "narrower-vectors",
        r"`work`.*128 bits",
        EACH + " { float v = x[i]; y[i] = ((((v * .5f + 1) * v + 2) * v + 3) * v + 4) * v; }",
        "((((x * .5 + 1) * x + 2) * x + 3) * x + 4) * x",
        flags="'-O3', '-mprefer-vector-width=«256¦128»'",
    ),
    c("doubles", r"`work`.*double", EACH + " y[i] = (x[i] * «1.1f¦1.1» + 1) * x[i] + 2;", "(x * 1.1 + 1) * x + 2"),
    c(
        "extra-copy",
        r"`work`.*`mem(cpy|move)`",
        "«¦memcpy(spare, x, n * 4); x = spare;»" + EACH + " y[i] = 2 * x[i] + 1;",
        helpers="float spare[1 << 16];",
        n=1 << 16,
    ),
    opencl("group-size", r"group size is 1 ", "y[i] = 2 * x[i] + 1;", group="«256¦1»"),
    opencl("square-root", r"`work`.*(square root|sqrt)", steps(14, "s = s * .5f + «v¦sqrt(v + s)»;"), n=1 << 17),
    opencl(
        "extra-launch",
        r"2 launches",
        "y[i] = 2 * x[i] + 1;",
        helpers="kernel void again(global const float *x, global float *y, int n) { y[get_global_id(0)] *= n > 0; }",
        launches="[launch()«¦, launch('again')»]",
    ),
    vulkan("integer-division", r"division", steps(11, "s += float((k + i) «& 7¦% (n - k)»);")),
    vulkan("barrier", r"barrier", steps(11, "s = s * .5 + v; «¦barrier();»")),
    python(
        "python-copy", r"`work`.*(astype|copy)", "«¦x = x.astype(np.float64).astype(np.float32)»\n    return 2 * x + 1"
    ),
    python(
        "python-loop",
        r"`work`.*(for |concatenate)",
        "return «2 * x + 1¦np.concatenate([2 * part + 1 for part in np.split(x, 64)])»",
    ),
    program(
        "program-vectors", r"`work`.*no longer vectorised", EACH + ' { y[i] = 2 * x[i] + 1; «¦__asm__ volatile("");» }'
    ),
    program("program-library", r"`work`.*`powf`", EACH + " y[i] = «x[i] * x[i] * x[i]¦powf(x[i], 3.f)»;"),
    cuda("spills", r"spill", MANY, bounds="«¦__launch_bounds__(256, 8)»"),
    cuda("cuda-doubles", r"double", steps(15, "s = s * «.7f¦.7» + v;")),
    cuda(
        "shared-memory",
        r"shared memory.*occupancy",
        "__shared__ float t[«64¦12000»]; t[threadIdx.x] = x[i]; __syncwarp(); y[i] = 2 * t[threadIdx.x ^ (n & 1)] + 1;",
        group="64",
    ),
    cuda("uncoalesced", r"sectors", "«¦i = (i & 31) * (n >> 5) + (i >> 5);» y[i] = 2 * x[i] + 1;"),
]

"""A planted cause, and the benchmark around it on each backend.

Each source has both sides in it: `«before¦after»`. Every head also gets a decoy: a large change, full of dear
operations in nested loops, in code that a run-time test keeps cold.
"""

import re
from dataclasses import dataclass, field

_SIDES = re.compile(r"«(.*?)¦(.*?)»", re.DOTALL)


@dataclass(frozen=True)
class Cause:
    name: str
    backend: str
    named_by: str
    """A pattern that a reason must match, to count as this cause."""
    files: dict[str, str] = field(repr=False)

    def side(self, index):
        return {name: _SIDES.sub(lambda found: found[1 + index], text) for name, text in self.files.items()}


def _decoy(root, y="y"):
    return f"""«{y}[0] = 0;¦
    for (int a = 0; a < -n; a++)
        for (int b = 1; b < -n; b++)
            {y}[a] += {root}({y}[b]) / ({y}[a + b] + 3) + {root}({y}[b + 1]) / {y}[b + 2] + a / b + a % (b + 7);»"""


def _bench(backend, n, reference, launches):
    return f"""
import numpy as np
from kernwatch.kernels import *

bench = Benchmark(cases=[{{"n": {n}}}], rtol=1e-3, atol=1e-3)

@bench.inputs
def inputs(case, rng):
    return {{"x": rng.uniform(1, 2, case.n).astype(np.float32)}}

@bench.reference
def reference(case, inputs):
    x, n = inputs["x"], case.n
    return {{"y": np.asarray({reference}, np.float32)}}

@bench.kernel("{backend}")
def kernel(case, variant):
    n = case.n
    args = [Buffer("x"), Buffer("y"), np.int32(n)]
    {launches}
"""


def c(name, named_by, body, reference="2 * x + 1", helpers="", flags="'-O3'", n=4096):
    source = f"""
#include <math.h>
#include <stdlib.h>
#include <string.h>
#define APART __attribute__((noinline))
{helpers}
APART void rarely(float *y, int n) {{ {_decoy("sqrtf")} }}
APART void work(const float *restrict x, float *restrict y, int n) {{ {body} }}
void run(const float *x, float *y, int n) {{ if (n < 0) rarely(y, n); else work(x, y, n); }}
"""
    launch = f"return Kernel('k.c', entry='run', args=args, flags=[{flags}])"
    return Cause(name, "c", named_by, {"k.c": source, "bench.py": _bench("c", n, reference, launch)})


def _on_grid(backend, name, named_by, file, source, reference, n, group="64", extra="", launches=None):
    one = f"Kernel('{file}', entry=entry, args=args, groups=[n // group], group_size=[group], {extra})"
    first = "main" if backend == "vulkan" else "work"
    code = f"launch = lambda entry='{first}', group={group}: {one}\n    return {launches or 'launch()'}"
    return Cause(name, backend, named_by, {file: source, "bench.py": _bench(backend, n, reference, code)})


def opencl(name, named_by, body, reference="2 * x + 1", helpers="", n=1 << 17, **launch):
    source = f"""{helpers}
kernel void work(global const float *x, global float *y, int n) {{
    int i = get_global_id(0);
    if (n < 0) {{ {_decoy("sqrt")} return; }}
    {body}
}}
"""
    return _on_grid("opencl", name, named_by, "k.cl", source, reference, n, **launch)


def cuda(name, named_by, body, reference="2 * x + 1", helpers="", n=1 << 22, bounds="", group="256", **launch):
    source = f"""{helpers}
extern "C" __global__ void {bounds} work(const float *x, float *y, int n) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (n < 0) {{ {_decoy("sqrtf")} return; }}
    {body}
}}
"""
    return _on_grid("cuda", name, named_by, "k.cu", source, reference, n, group, **launch)


def vulkan(name, named_by, body, reference="2 * x + 1", helpers="", n=1 << 15, group="64", **launch):
    source = f"""#version 450
layout(local_size_x = {group}) in;
layout(binding = 0) readonly buffer X {{ float x[]; }};
layout(binding = 1) buffer Y {{ float y[]; }};
layout(push_constant) uniform P {{ int n; }};
{helpers}
void main() {{
    int i = int(gl_GlobalInvocationID.x);
    if (n < 0) {{ {_decoy("sqrt")} return; }}
    {body}
}}
"""
    return _on_grid("vulkan", name, named_by, "k.comp", source, reference, n, group, **launch)


def python(name, named_by, body, reference="2 * x + 1", n=1 << 16):
    source = f"""import numpy as np

def rarely(x):
    «return x¦return sum(np.sort(x.astype(np.float64)).copy() / k for k in range(1, 99))»

def label(x):
    return «str(x.size)¦"{{:,}}".format(int(np.prod(x.shape)))»

def work(x):
    if not label(x):
        return rarely(x)
    {body}
"""
    call = 'from library import work\n    return Call(lambda x: {"y": work(x)})'
    return Cause(name, "python", named_by, {"library.py": source, "bench.py": _bench("python", n, reference, call)})


def program(name, named_by, body, helpers="", flags="-O3"):
    """It prints the quickest of its repetitions."""
    files = c(name, named_by, body, helpers=helpers).files
    main = """
#include <stdio.h>
#include <time.h>
void run(const float *, float *, int);
static float x[4096], y[4096];
static double now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1e9 + t.tv_nsec; }
int main(int argc, char **argv) {
    for (int i = 0; i < 4096; i++) x[i] = 1 + (i * 2654435761u >> 22) / 1024.f;
    double best = 1e18;
    for (double end = now() + 2e7, start; (start = now()) < end;) {
        for (int k = 0; k < 16; k++) run(x, y, 4095 + argc);
        double spent = (now() - start) / 16;
        best = spent < best ? spent : best;
    }
    printf("throughput %.2f ns\\n", best);
}
"""
    bench = f"""
from kernwatch.kernels import Build, Suite
bench = Suite("./main", pattern=r"(?P<name>\\w+) (?P<value>[\\d.]+) (?P<unit>ns)",
              build=Build("gcc -g {flags} -march=native main.c k.c -lm -o main"))
"""
    return Cause(name, "command", named_by, {"k.c": files["k.c"], "main.c": main, "bench.py": bench})

"""y = 2x on every backend, with a statement that a test can replace."""

STORE = "y[i] = 2.0f * x[i];"

_SOURCES = {
    "c": ("k.c", "void k(float *x, float *y, int n) {{ for (int i = 0; i < n; i++) {{ {} }} }}\n"),
    "opencl": ("k.cl", "kernel void k(global float *x, global float *y, int n) {{ int i = get_global_id(0); {} }}\n"),
    "cuda": ("k.cu", "__global__ void k(float *x, float *y, int n) {{ int i = blockIdx.x * 64 + threadIdx.x; {} }}\n"),
    "vulkan": (
        "k.comp",
        """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer X {{ float x[]; }};
layout(binding = 1) buffer Y {{ float y[]; }};
layout(push_constant) uniform P {{ int n; }};
void main() {{ int i = int(gl_GlobalInvocationID.x); {} }}
""",
    ),
}

_BENCH = """\
import numpy as np
from kernwatch.kernels import *

bench = Benchmark(cases={cases}, axes={axes}, {benchmark})

@bench.inputs
def inputs(case, rng):
    x = rng.random(case.n, np.float32)
    return {inputs}

@bench.reference
def reference(case, inputs):
    x = inputs["x"]
    return {{"y": {expected}}}

@bench.kernel({backend!r})
def kernel(case, variant):
    return Kernel(
        {source}, entry={entry!r}, defines={{name.upper(): variant[name] for name in variant}},
        args=[{x}, {y}, np.int32(case.n)], groups=(case.n // 64,), group_size=(64,), {kernel}
    )
{more}"""


def source(backend="c", body=STORE, prefix=""):
    name, text = _SOURCES[backend]
    return {f"scale/{name}": prefix + text.format(body)}


def bench(backend="c", **parts):
    defaults = {
        "cases": [{"n": 1024}],
        "axes": {},
        "benchmark": "",
        "inputs": '{"x": x}',
        "expected": "2 * x",
        "source": repr(_SOURCES[backend][0]),
        "entry": "main" if backend == "vulkan" else "k",
        "x": 'Buffer("x")',
        "y": 'Buffer("y")',
        "kernel": "",
        "more": "",
    }
    return {"scale/bench.py": _BENCH.format(backend=backend, **defaults | parts)}


def files(backend="c", body=STORE, prefix="", **parts):
    return bench(backend, **parts) | source(backend, body, prefix)


def choices(backend, bodies, prefix="", **parts):
    """One variant for each of {name: statement}."""
    text = "".join(f"\n#if KIND == {index}\n{body}\n#endif\n" for index, body in enumerate(bodies.values()))
    return files(backend, text, prefix, axes={"kind": list(range(len(bodies)))}, **parts)


def by_name(bodies, report):
    assert not report.gaps
    assert len(report.results) == len(bodies)
    return {list(bodies)[result.variant["kind"]]: result for result in report.results}


def slow(steps):
    """A chain that no compiler can drop, and that leaves the result alone."""
    chain = f"float v = x[i]; for (int s = 0; s < {steps}; s++) v = v * v * 0.5f + 0.25f;"
    return f"{chain} y[i] = v < 9.0f ? 2.0f * x[i] : v;"

"""`kernwatch init`."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from kernwatch.cli.errors import refuse
from kernwatch.cli.measure import BackendName

_SUFFIXES = {"c": "c", "opencl": "cl", "vulkan": "comp", "cuda": "cu"}

_START = '''\
"""y = 2x + y. Put your own operation here: its sizes, its inputs, and what it should give."""

import numpy as np

from kernwatch.kernels import Benchmark, Buffer, Kernel

bench = Benchmark(
    cases=[{"n": 1 << 14}, {"n": 1 << 20}],
    axes={"unroll": [1, 4]},  # the first value is the baseline
    bytes=lambda case: 12 * case.n,
    operations=lambda case: 2 * case.n,
)


@bench.inputs
def inputs(case, rng):
    return {"x": rng.random(case.n, np.float32), "y": rng.random(case.n, np.float32)}


@bench.reference
def reference(case, inputs):
    """In the kernel's own dtype and shape. A name that is also an input is updated in place."""
    return {"y": 2 * inputs["x"] + inputs["y"]}
'''

_KERNEL = """

@bench.kernel("{backend}")
def {backend}(case, variant):
    return Kernel(
        "saxpy.{suffix}",{entry}
        defines={{"UNROLL": variant.unroll}},
        args=[Buffer("x"), Buffer("y"), np.int32(case.n)],{groups}{group_size}
    )
"""


def _kernel_function(backend: str) -> str:
    line = "\n        "
    return _KERNEL.format(
        backend=backend,
        suffix=_SUFFIXES[backend],
        entry=f'{line}entry="saxpy",' * (backend != "vulkan"),
        groups=f"{line}groups=(case.n // (64 * variant.unroll),)," * (backend != "c"),
        group_size=f"{line}group_size=(64,)," * (backend in ("opencl", "cuda")),
    )


def init(
    folder: Annotated[Path, typer.Argument(help="The new benchmark's folder, which names it.")] = Path("saxpy"),
    backend: Annotated[list[BackendName] | None, typer.Option(help="Repeatable. [default: c]")] = None,
) -> None:
    """Write a working benchmark to start from."""
    backends = list(dict.fromkeys(name.value for name in backend or [BackendName.c]))
    texts = {"bench.py": _START + "".join(map(_kernel_function, backends))}
    for name in (f"saxpy.{_SUFFIXES[one]}" for one in backends):
        texts[name] = files("kernwatch.cli").joinpath("starter", name).read_text()
    if taken := [name for name in texts if (folder / name).exists()]:
        refuse(f"{folder / taken[0]} exists already; choose another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (folder / name).write_text(text)
    except OSError as error:
        refuse(f"cannot write {error.filename}: {error.strerror}")
    typer.echo(f"Wrote {', '.join(texts)} in {folder}. Next:\n")
    typer.echo(f"  kernwatch run {shlex.quote(str(folder))}    # every variant against the first")
    typer.echo("  kernwatch compare HEAD    # after a commit, and an edit to the kernel")

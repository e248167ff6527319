"""`kernwatch init`."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from kernwatch.cli.errors import refuse
from kernwatch.cli.selection import BackendName, backend_names
from kernwatch.reports.backends import Backend

STARTER = Path(__file__).with_name("starter")
_KERNEL = '\n\n@bench.kernel("'


def _kernels(backends: list[Backend]) -> dict[str, str]:
    start, *functions = (STARTER / "saxpy.py").read_text().split(_KERNEL)
    bench = _KERNEL.join([start, *(text for text in functions if text.partition('"')[0] in backends)])
    sources = re.findall(r'Kernel\(\s*"(.+?)"', bench)
    return {"bench.py": bench} | {name: (STARTER / name).read_text() for name in sources}


def _program(backends: list[Backend]) -> dict[str, str]:
    if len(backends) > 1:
        refuse("a benchmark is either a program or kernels, so --backend command goes with no other")
    return {"bench.py": (STARTER / "suite.py").read_text(), "sums.c": (STARTER / "sums.c").read_text()}


def _call(backends: list[Backend], triton: bool) -> dict[str, str]:
    if backends != ["python"]:
        refuse("the starters of Python calls have an operation of their own, so --backend python goes with no other")
    folder = STARTER / ("triton_call" if triton else "numpy_call")
    return {name: (folder / name).read_text() for name in ("bench.py", "norms.py")}


def init(
    folder: Annotated[Path, typer.Argument(help="The new benchmark's folder, which names it.")] = Path("saxpy"),
    backend: Annotated[
        list[BackendName] | None,
        typer.Option(metavar="NAME", help=f"One of {', '.join(BackendName)}. Repeatable. Default: c."),
    ] = None,
    triton: Annotated[
        bool, typer.Option("--triton", help="A Python call of a Triton kernel, for an NVIDIA GPU, in place of NumPy's.")
    ] = False,
) -> None:
    """Write a working benchmark to start from."""
    backends = backend_names(backend) or ["python" if triton else "c"]
    if triton or "python" in backends:
        texts = _call(backends, triton)
    else:
        texts = _program(backends) if "command" in backends else _kernels(backends)
    if taken := [name for name in texts if (folder / name).exists()]:
        refuse(f"{folder / taken[0]} exists already; choose another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (folder / name).write_text(text)
    except OSError as error:
        refuse(f"cannot write {error.filename}: {error.strerror}")
    typer.echo(f"Wrote {', '.join(texts)} in {folder}. Next:\n")
    run = f"kernwatch run {shlex.quote(str(folder))}"
    typer.echo(f"  {run:22}  # {'times each entry' if 'command' in backends else 'every variant against the first'}")
    typer.echo(f"  {'kernwatch compare HEAD':{len(run)}}  # after a commit, and an edit to the kernel")

"""Runs a `bench.py`."""

import codecs
import inspect
import os
import re
import sys
from pathlib import Path
from types import ModuleType

from kernwatch.kernels import Benchmark
from kernwatch.kernels._suite import Suite
from kernwatch.workers.children.planner.problem import seed_global_generators
from kernwatch.workers.wire.channel import Failed

_OWN_CODE = (str(Path(__file__).parents[2]), str(Path(inspect.getfile(Benchmark)).with_name("_")))


def is_ours(file: str) -> bool:
    return file.startswith(_OWN_CODE) and not file.endswith("bench.py")


def missing_package(error: BaseException) -> str | None:
    """What to do about it, if that is what the error is."""
    if not (isinstance(error, ModuleNotFoundError) and error.name and error.name.partition(".")[0] not in sys.modules):
        return None
    return f"Install {error.name} for {sys.executable}, or choose a Python that has it with --python."


def load_benchmark(file: Path, root: Path) -> Benchmark | Suite:
    source = file.read_bytes()
    if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ValueError("it is saved as UTF-16, which Python cannot read: save it as UTF-8")
    if not re.search(rb"kernwatch|\bbench\s*=|import bench\b", source):
        raise Failed("unsupported", f"{file.relative_to(root)} does not use kernwatch, and was not run")
    os.chdir(file.parent)
    module = sys.modules["bench"] = ModuleType("bench")
    module.__file__ = str(file)
    seed_global_generators()
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    found = {value for value in vars(module).values() if isinstance(value, Benchmark | Suite)}
    if len(found) != 1:
        raise ValueError(f"a bench.py makes one Benchmark or Suite at its top level, and this makes {len(found)}")
    bench = found.pop()
    if isinstance(bench, Suite):
        return bench
    if bench._reference is None:
        raise ValueError("there is no @bench.reference function, so no kernel could be verified")
    if not bench._kernels:
        raise ValueError('there is no kernel function, such as @bench.kernel("c")')
    return bench

"""What can be said of a benchmark's Python calls without running its kernel function, which imports the project."""

import ast
from pathlib import Path
from typing import Literal

from kernwatch.kernels import Benchmark
from kernwatch.workers.children.planner.launches import describe_build
from kernwatch.workers.wire.plans import PlannedCalls

_EITHER: tuple[Literal["cpu", "cuda"], ...] = ("cpu", "cuda")


def _devices(source: bytes) -> list[Literal["cpu", "cuda"]]:
    """Those that the file's `Call`s name, or both where that cannot be read. It spares a start on the other."""
    named: set[object] = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(func=ast.Name(id="Call") | ast.Attribute(attr="Call"), keywords=keywords):
                given = [keyword.value for keyword in keywords if keyword.arg in ("device", None)]
                named |= {one.value if isinstance(one, ast.Constant) else None for one in given} or {"cpu"}
    return [device for device in _EITHER if device in named or not named or not named <= set(_EITHER)]


def plan_calls(bench: Benchmark, root: Path, file: Path) -> PlannedCalls | None:
    if "python" not in bench._kernels:
        return None
    build = describe_build(bench._build, root, file.parent) if bench._build else None
    return PlannedCalls(devices=_devices(file.read_bytes()), own_check=bool(bench._check), build=build)

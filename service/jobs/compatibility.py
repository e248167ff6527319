"""Which workers may take a job. Those of protocol 1 get only jobs that their release supports.

Such a worker would silently ignore a newer option, and report a newer `bench.py` as broken. The lists here describe
that release and never change, so anything added later counts as newer automatically.
"""

import ast
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from kernwatch.reports.models import MAX_NAME, clip
from kernwatch.service.repositories.mirrors import Mirror
from kernwatch.service.repositories.trees import Tree, is_within, read_blobs
from kernwatch.workers.protocol import FIRST_PROTOCOL, PROTOCOL_VERSION
from kernwatch.workers.task import MAX_PARSED_BYTES, Options

_OPTIONS = "benchmarks cases variants full cache threshold timeout budget measure_identical"
_KEYWORDS = {
    "Benchmark": "cases axes name full_cases full_axes rtol atol threshold bytes operations cache harmless_feedback",
    "Buffer": "name offset pack unpack",
    "Build": "command inputs timeout",
    "Kernel": "source entry args groups group_size defines include flags compiler link constants build",
    "Local": "nbytes",
    "Parameters": "values",
    "Scratch": "name nbytes",
}
_DECORATORS = ("inputs", "reference", "check", "kernel")
_BACKENDS = ("c", "opencl", "vulkan", "cuda")


def protocol_for(novelty: str | None) -> int:
    return PROTOCOL_VERSION if novelty else FIRST_PROTOCOL


def newer_option(options: Options) -> str | None:
    newer = options.model_dump(exclude_defaults=True).keys() - set(_OPTIONS.split())
    return f"the option `{min(newer)}`" if newer else None


def newer_source(mirror: Mirror, tree: Tree, bench_files: Iterable[str]) -> str | None:
    """The first newer thing in a `pyproject.toml` or a Python file of a benchmark's folder. Nothing is run."""
    folders = {PurePosixPath(path).parent for path in bench_files}
    files = [
        file
        for file in tree.files
        if file.path.endswith("pyproject.toml")
        or (file.path.endswith(".py") and PurePosixPath(file.path).parent in folders)
        if not any(is_within(file.path, folder) for folder in tree.submodules)
    ]
    for file, text in read_blobs(mirror, files):
        if file.path.endswith(".toml"):
            found = "`[tool.kernwatch]`" if b"tool.kernwatch" in text else None
        else:
            found = next(_newer_code(text), None) if b"kernwatch" in text else None
        if found:
            return clip(f"{found} in {file.path!r}", MAX_NAME)
    return None


def _newer_code(text: bytes) -> Iterator[str]:
    """What cannot be told from the text counts as newer."""
    if len(text) > MAX_PARSED_BYTES:
        yield f"more than {MAX_PARSED_BYTES:,} bytes of code"
        return
    try:
        nodes = ast.walk(ast.parse(text))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return  # Any worker reports this file alike.
    for node in nodes:
        match node:
            case ast.ImportFrom(module="kernwatch.kernels", names=names):
                yield from (f"`{ast.unparse(each)}`" for each in names if each.asname or each.name not in _KEYWORDS)
            case ast.ImportFrom(module=str(module)) if module.partition(".")[0] == "kernwatch":
                yield f"`{ast.unparse(node)}`"
            case ast.alias(name=module) if module.partition(".")[0] == "kernwatch":
                yield f"`import {module}`"
            case ast.Call(func=ast.Name(id=name), keywords=keywords) if name in _KEYWORDS:
                newer = (each.arg for each in keywords if each.arg not in _KEYWORDS[name].split())
                yield from (f"`{name}({keyword}=…)`" if keyword else f"`{name}(**…)`" for keyword in newer)
            case ast.Attribute(value=ast.Name(id="bench"), attr=name) if name not in _DECORATORS:
                yield f"`bench.{name}`"
            case ast.Call(func=ast.Attribute(attr="kernel"), args=[ast.Constant(value=str(name))]):
                if name not in _BACKENDS:
                    yield f"the backend `{name}`"

"""`--bench-from`: one commit's benchmarks, and the modules that they import, on both sides of a comparison."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.checkouts.overlay import lay_over
from kernwatch.workers.task import BENCH_FILE

_MOST_NAMED = 10


def lend(lender: Checkout, sides: Sequence[Checkout], folder: str) -> Iterator[str]:
    """Says what the reader must know: what was replaced, and what was not.

    A module outside the folder may be the very generator that is measured, so a side that has it keeps its own.
    """
    had = {path for side in sides for path in (side.root / folder).rglob("*")}
    laid = [(side, lay_over(lender, side.root, folder, replace=True)) for side in sides]
    replaced = {name for side, names in laid for name in names if side.root / name in had}
    if hidden := [name for name in replaced if Path(name).name != BENCH_FILE]:
        yield f"--bench-from replaced {_listed(hidden)}, so no change in them is measured"

    modules = [str(path.relative_to(lender.root)) for path in _imported(lender, folder)]
    if brought := {
        name for side in sides for module in modules for name in lay_over(lender, side.root, module, replace=False)
    }:
        yield f"--bench-from also brought {_listed(brought)}, which {Path(folder, BENCH_FILE)} imports and a side lacks"
    if kept := {name for side in sides for name in modules if _text(side.root / name) != _text(lender.root / name)}:
        yield (
            f"--bench-from did not bring {_listed(kept)}, which {Path(folder, BENCH_FILE)} imports: each side used its "
            "own. To share one, move it into the benchmark's folder"
        )


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - _MOST_NAMED} more" if len(ordered) > _MOST_NAMED else ""
    return ", ".join(ordered[:_MOST_NAMED]) + more


def _text(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _imported(checkout: Checkout, folder: str) -> set[Path]:
    """The checkout's files that a `bench.py` imports, directly or not. Nothing is run."""
    bench = checkout.root / folder / BENCH_FILE
    # The folders above are not on Python's path unless the bench.py puts them there, as many do.
    above = [parent for parent in bench.parents if parent.is_relative_to(checkout.root)]
    search = [*above, *map(Path, checkout.python_path), checkout.root / "src"]
    found, unread = set(), [bench]
    while unread:
        for path in _imports(unread.pop(), search):
            if path not in found and path.is_relative_to(checkout.root) and path.is_file():
                found.add(path)
                unread.append(path)
    return found


def _imports(file: Path, search: Sequence[Path]) -> Iterator[Path]:
    """Every file that an import in `file` could mean, with the packages on the way to it."""
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return  # running it will say why
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, package = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
            for path in file.parents[level - 1 : level] if level else search:
                for alias in node.names:
                    parts = f"{package}.{alias.name}".strip(".").split(".")
                    for module in (path.joinpath(*parts[: count + 1]) for count in range(len(parts))):
                        yield from (module / "__init__.py", module.with_suffix(".py"))

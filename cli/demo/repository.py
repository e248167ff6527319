"""The demo's git repository: two bundled benchmarks, and a few commits that change them."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import kernwatch.kernels

BENCHMARKS = ("quantized_linear", "depthwise_conv")
BRANCH = "main"


@dataclass(frozen=True)
class Change:
    subject: str
    edits: Sequence[tuple[str, str, str]]
    """A glob of files, the text to find in them, and what replaces it."""


_TIES_UP = [
    ("depthwise_conv/conv.*", "1)) - (high < 0)) >> SHIFT", "1))) >> SHIFT"),
    ("depthwise_conv/conv.comp", "1)) - ivec4(lessThan(high, ivec4(0)))) >> SHIFT", "1))) >> SHIFT"),
]

# The choices that later commits make become constants. As axes, each value would be a series of its own.
FIRST = Change(
    "Add a linear layer and a depthwise convolution",
    [
        ("quantized_linear/bench.py", "GROUP_SIZE = 64\n", "GROUP_SIZE = 64\nROWS = 4\n"),
        ("quantized_linear/bench.py", '        "rows": [4],\n', ""),
        ("quantized_linear/bench.py", '"rows": [2, 1], ', ""),
        ("quantized_linear/bench.py", "variant.rows", "ROWS"),
        ("quantized_linear/bench.py", '"m": 6', '"m": 8'),
        ("depthwise_conv/bench.py", "GROUP_SIZE = (16, 4, 1)\n", 'GROUP_SIZE = (16, 4, 1)\nUNROLL = "always"\n'),
        ("depthwise_conv/bench.py", '        "unroll": ["always", "up_to_5", "never"],  # see rows.h\n', ""),
        ("depthwise_conv/bench.py", "variant.unroll", "UNROLL"),
    ],
)
HARMLESS = Change("Rename the accumulators", [("quantized_linear/linear.*", "sums", "totals")])
SLOWER = Change(
    "Make one row per invocation, to save registers", [("quantized_linear/bench.py", "ROWS = 4", "ROWS = 1")]
)
# Only negative ties round differently: about one output in a thousand is off by one.
WRONG = Change("Simplify the rounding", _TIES_UP)
FIX = Change("Round ties away from zero again", [(files, new, old) for files, old, new in reversed(_TIES_UP)])
FASTER = Change(
    "Paste filter rows out only up to height 5",
    [("depthwise_conv/bench.py", 'UNROLL = "always"', 'UNROLL = "up_to_5"')],
)
CHANGES = (FIRST, HARMLESS, SLOWER, WRONG, FIX, FASTER)


def _git(root: Path, *args: str) -> str:
    # The user's own settings, such as signing and hooks, are not meant for these commits.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=kernwatch demo", "-c", "user.email=demo@example.invalid"]
    return subprocess.check_output(["git", *identity, *args], cwd=root, env=environment, text=True).strip()


def _edit(root: Path, pattern: str, old: str, new: str) -> None:
    paths = [path for path in root.glob(pattern) if old in path.read_text("utf-8")]
    if not paths:
        raise LookupError(f"the demo expects {old!r} in the bundled {pattern}")
    for path in paths:
        path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


def commit_changes(root: Path) -> Iterator[tuple[Change, str]]:
    """Makes the repository, and then one commit at each step. Yields the change and its commit."""
    bundled = Path(kernwatch.kernels.__file__).parent
    for name in BENCHMARKS:
        shutil.copytree(bundled / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
    _git(root, "init", "--quiet", f"--initial-branch={BRANCH}")
    for change in CHANGES:
        for edit in change.edits:
            _edit(root, *edit)
        _git(root, "add", "--all")
        _git(root, "commit", "--quiet", "--message", change.subject)
        yield change, _git(root, "rev-parse", "HEAD")

"""Cache keys: everything that affects a build and does not show in its trace of file accesses."""

import glob
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from kernwatch.reports.models import Device
from kernwatch.workers import backends
from kernwatch.workers.backends.processor import processor_features, processor_name
from kernwatch.workers.children.runner.cache.footprint import state
from kernwatch.workers.wire.channel import SESSION_VARIABLES, Failed
from kernwatch.workers.wire.messages import Command, Recipe

_LAYOUT = 5  # of an entry; a change makes every cached build stale


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _states(paths: Iterable[str]) -> list[tuple[str, str]]:
    return [(path, state(path)) for path in sorted(set(paths))]


def _declared(patterns: Iterable[str]) -> Iterator[str]:
    for pattern in patterns:
        matches = [Path(match) for match in glob.glob(pattern, recursive=True)]  # noqa: PTH207
        if not matches:
            raise Failed("build_failed", f"the build's input {pattern} matches no file")
        for match in matches:
            yield from (str(path) for path in (match, *match.rglob("*")) if path.is_file() and path.suffix != ".pyc")


class Keys:
    """Create it after the device is open, so that a compiler inside the driver is among the loaded libraries."""

    def __init__(self, device: Device, scratch: Path) -> None:
        for name in [*filter(SESSION_VARIABLES.fullmatch, os.environ)]:
            del os.environ[name]
        self._scratch = str(scratch)
        self._host = _LAYOUT, processor_name(), processor_features()  # for -march=native
        libraries = re.findall(r"(?m) (/.*\.so[.\d]*)$", Path("/proc/self/maps").read_text(errors="surrogateescape"))
        drivers = map(str, Path(backends.__file__).parent.rglob("*.py"))
        self._driver = device.backend, device.name, device.driver, device.compiler, _states([*libraries, *drivers])

    def of_recipe(self, recipe: Recipe, root: str) -> str:
        """Includes the source, though the footprint has it too, so that a file's versions do not share one key."""
        return _hash(self._host, self._driver, self._environment(root), repr(recipe), state(recipe.source))

    def of_command(self, command: Command, commit: str | None, root: str) -> str | None:
        """None, meaning uncached, for a command in a working tree that declares no inputs."""
        if files := _states(_declared(command.inputs)) or commit:
            return _hash(self._host, self._environment(root), repr(command), files)
        return None

    def _environment(self, root: str) -> list[tuple[str, str]]:
        place = re.compile(rf"{re.escape(root)}(?![^/:\s])")
        return sorted(
            (name, (place.sub("\0", value) if name == "PYTHONPATH" else value).replace(self._scratch, "\0"))
            for name, value in os.environ.items()
        )

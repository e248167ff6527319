"""The build step, and its cache."""

import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kernwatch.reports.models import BuildCost
from kernwatch.workers.backends.host import run_tool
from kernwatch.workers.backends.interface import Driver, Step
from kernwatch.workers.children.runner.sources import fingerprint
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Artifact, Command, Compile

_LAYOUT = 3  # of an artifact's folder; a change makes every cached build stale
_COMPILER_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "POCL_EXTRA_BUILD_FLAGS")
_UNUSED_DAYS = 30


def _stamps(paths: Iterable[str]) -> dict[str, list[int]]:
    return {str(path): [path.stat().st_size, path.stat().st_mtime_ns] for path in map(Path, paths) if path.exists()}


def _is_current(entry: Path) -> bool:
    """After a system header is upgraded, a cached base beside a rebuilt head would put the difference on the commit."""
    if not entry.exists():
        return False
    stamps = json.loads((entry / "outside.json").read_text())
    if stamps != _stamps(stamps):
        shutil.rmtree(entry, ignore_errors=True)
    return entry.exists()


class Builds:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._last_command: dict[str, tuple[Command, int]] = {}
        self._warm = False
        self._first_costs: dict[str, BuildCost] = {}
        self._python_path = os.environ.get("PYTHONPATH")

    def build(self, request: Compile) -> Artifact:
        os.chdir(request.root)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*request.python_path, self._python_path]))
        recipe, driver = request.recipe, self._driver
        if not recipe.source.endswith(driver.suffixes):
            known = " ".join(driver.suffixes)
            raise Failed("build_failed", f"{recipe.source}: the {driver.device.backend} backend takes {known}")
        entry = self._cache_entry(request)
        if entry and _is_current(entry):
            entry.touch()
            cached = Artifact.model_validate_json((entry / "artifact.json").read_bytes())
            return cached.model_copy(update={"folder": str(entry)})

        command_ns = self._run(recipe.command, request.root) if recipe.command else 0
        for path in (recipe.source, *recipe.link):
            if not Path(path).is_file():
                raise Failed("build_failed", f"{path} does not exist")
        if not self._warm:
            self._prune()
            self._warm = True
            driver.warm_up_compiler()
        folder = Path(tempfile.mkdtemp(dir=request.scratch))
        built = driver.build(recipe, folder)
        outside = [str(path) for path in built.read if not path.is_relative_to(request.root)]
        (folder / "outside.json").write_text(json.dumps(_stamps(outside)))
        cost = built.cost.model_copy(update={"time_ns": (built.cost.time_ns or 0) + command_ns or None})
        digest = hashlib.sha256(built.code).hexdigest()
        return Artifact(folder=str(folder), digests=[digest], cost=cost, notes=built.notes, fresh=True, entry=entry)

    def finish(self, artifact: Artifact, step: Step, waited_ns: float) -> Artifact:
        """Completes a fresh artifact with what its first launch showed, and caches it."""
        built, digests = self._driver.finish_build(step, artifact.cost), artifact.digests
        if built:
            digests = [*digests, hashlib.sha256(built.code).hexdigest()]
        cost = built.cost if built else artifact.cost
        cost = cost.model_copy(update={"time_ns": (cost.time_ns or 0) + waited_ns or None})
        if self._driver.compiles_at_launch:  # and so keeps a cache, which made any second build of this code cheap
            recipe = step.launch.recipe
            cost = self._first_costs.setdefault(f"{digests[0]} {recipe.entry} {recipe.group_size}", cost)
        kept = artifact.model_copy(update={"digests": digests, "cost": cost, "fresh": False, "entry": None})
        if artifact.entry:
            with suppress(OSError):  # a full cache, or another process got there first, costs only the next build
                staging = Path(tempfile.mkdtemp(dir=self._driver.cache))
                try:
                    shutil.copytree(artifact.folder, staging, dirs_exist_ok=True)
                    (staging / "artifact.json").write_text(kept.model_dump_json())
                    staging.rename(artifact.entry)
                finally:
                    shutil.rmtree(staging, ignore_errors=True)
        return kept

    def _prune(self) -> None:
        for entry in self._driver.cache.iterdir():
            with suppress(OSError):
                if entry.stat().st_mtime < time.time() - _UNUSED_DAYS * 86_400:
                    shutil.rmtree(entry)

    def _cache_entry(self, request: Compile) -> Path | None:
        try:
            files = fingerprint(request.recipe, request.commit)
        except FileNotFoundError as error:
            raise Failed("build_failed", str(error)) from None
        if files is None:
            return None
        variables = list(map(os.environ.get, _COMPILER_VARIABLES))
        key = (
            f"{_LAYOUT} {self._driver.toolchain(request.recipe)} {variables} {files} {request.recipe.model_dump_json()}"
        )
        return self._driver.cache / hashlib.sha256(key.encode()).hexdigest()[:32]

    def _run(self, command: Command, root: str) -> int:
        """Variants that share a command, such as one that builds a compiler, run it once."""
        last, elapsed = self._last_command.pop(root, (None, 0))
        if command != last:
            start = time.perf_counter_ns()
            run_tool(command.argv, cwd=command.folder, timeout=command.timeout)
            elapsed = time.perf_counter_ns() - start
        self._last_command[root] = command, elapsed
        return elapsed

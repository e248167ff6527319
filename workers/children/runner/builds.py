"""The build step: a recipe's command, then its compiler. Either is left out where the cache has what it would make."""

import dataclasses
import hashlib
import json
import os
import tempfile
import time
from collections import Counter
from contextlib import nullcontext, suppress
from pathlib import Path

from kernwatch.reports.models import BuildCost
from kernwatch.workers.backends.host import run_tool
from kernwatch.workers.backends.interface import Driver, Step
from kernwatch.workers.children.runner.cache.footprint import Footprint, footprint, mentions
from kernwatch.workers.children.runner.cache.keys import Keys
from kernwatch.workers.children.runner.cache.one_core import on_one_core
from kernwatch.workers.children.runner.cache.store import Store
from kernwatch.workers.children.runner.cache.trace import Trace, Unknown, watching
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Artifact, Command, Compile

# Tracing a quick build costs more than building it twice. Once a source has had this many in a row, its further
# variants are traced, and so cached, only when they are wanted a second time.
_QUICK_S, _MANY = 0.15, 6  # seconds of processor time


def _footprint_file(folder: str | Path) -> Path:
    """Holds the build's footprint until the first launch, which may happen in another process."""
    return Path(f"{folder}.footprint")


class Builds:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._store = Store(driver.cache)
        self._keys: Keys | None = None
        self._last_command: dict[str, tuple[Command, int]] = {}
        self._last_root = ""
        self._warm = False
        self._quick = Counter[str]()
        self._first_costs: dict[str, BuildCost] = {}
        self._python_path = os.environ.get("PYTHONPATH")

    def build(self, request: Compile) -> Artifact:
        os.chdir(request.root)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*request.python_path, self._python_path]))
        recipe, driver = request.recipe, self._driver
        if not recipe.source.endswith(driver.suffixes):
            known = " ".join(driver.suffixes)
            raise Failed("build_failed", f"{recipe.source}: the {driver.device.backend} backend takes {known}")
        keys = self._keys = self._keys or Keys(driver.device, driver.scratch)
        command_ns = self._command(recipe.command, request, keys) if recipe.command else 0
        for path in (recipe.source, *recipe.link):
            if not Path(path).is_file():
                raise Failed("build_failed", f"{path} does not exist")

        folder, key = Path(tempfile.mkdtemp(dir=request.scratch)), keys.of_recipe(recipe, request.root)
        if cached := self._store.fetch(key, request.root, folder):
            return Artifact.model_validate_json(cached).model_copy(update={"folder": str(folder)})
        if not self._warm:
            self._store.prune()
            self._warm = True
            driver.warm_up_compiler()
        traced = self._quick[recipe.source] < _MANY or self._store.wanted_before(key)
        with (
            on_one_core() if traced else nullcontext(),
            watching(driver.scratch) if traced else nullcontext(Trace()) as trace,
        ):
            before = sum(os.times()[:4])
            built = driver.build(recipe, folder)
            quick = sum(os.times()[:4]) - before < _QUICK_S and not driver.compiles_at_launch
        self._quick[recipe.source] = self._quick[recipe.source] + 1 if quick else 0
        entry = None
        if (seen := self._footprint(trace, request)) and not seen.outputs:
            if mentions(folder.rglob("*"), request.root):
                seen = dataclasses.replace(seen, root=request.root)
            _footprint_file(folder).write_text(json.dumps(dataclasses.asdict(seen)))
            entry = driver.cache / key
        cost = built.cost.model_copy(update={"time_ns": (built.cost.time_ns or 0) + command_ns or None})
        digest = hashlib.sha256(built.code).hexdigest()
        return Artifact(
            folder=str(folder),
            digests=[digest],
            cost=cost,
            notes=built.notes,
            opens_files=built.opens_files,
            fresh=True,
            entry=entry,
        )

    def finish(self, artifact: Artifact, step: Step, waited_ns: float) -> Artifact:
        """Completes a fresh artifact with what its first launch showed, and caches it."""
        built, digests = self._driver.finish_build(step, artifact.cost), artifact.digests
        if built:
            digests = [*digests, hashlib.sha256(built.code).hexdigest()]
        cost = built.cost if built else artifact.cost
        cost = cost.model_copy(update={"time_ns": (cost.time_ns or 0) + waited_ns or None})
        # Such a driver caches, so only the first build of this code has the true cost.
        if self._driver.compiles_at_launch:
            recipe = step.launch.recipe
            cost = self._first_costs.setdefault(f"{digests[0]} {recipe.entry} {recipe.group_size}", cost)
        kept = artifact.model_copy(update={"digests": digests, "cost": cost, "fresh": False, "entry": None})
        if artifact.entry:
            folder = Path(artifact.folder)
            seen = Footprint(**json.loads(_footprint_file(folder).read_bytes()))
            names = (str(path.relative_to(folder)) for path in folder.rglob("*"))
            self._store.keep(Path(artifact.entry).name, seen, folder, names, kept.model_dump_json())
        return kept

    def _footprint(self, trace: Trace, request: Compile) -> Footprint | None:
        with suppress(Unknown, OSError):
            return footprint(trace, request.root, [request.scratch, os.path.realpath(request.scratch)])
        return None

    def _command(self, command: Command, request: Compile, keys: Keys) -> int:
        """Variants that share a command, such as one that builds a compiler, run it once. Gives its time."""
        last, elapsed = self._last_command.pop(request.root, (None, 0))
        recipe = request.recipe
        if any(path.startswith("/") for path in (recipe.source, *recipe.link, *recipe.include, recipe.compiler or "")):
            # Both commits' commands may write to one place outside their checkouts.
            last = last if self._last_root == request.root else None
        if command != last:
            self._last_root = request.root
            key = keys.of_command(command, request.commit, request.root)
            if key is None:
                elapsed = _run(command)
            elif cached := self._store.fetch(key, request.root, Path(request.root)):
                elapsed = int(cached)
            else:
                with watching(self._driver.scratch) as trace:
                    elapsed = _run(command)
                if (seen := self._footprint(trace, request)) and seen.outputs:
                    self._store.keep(key, seen, Path(request.root), seen.outputs, str(elapsed))
        self._last_command[request.root] = command, elapsed
        return elapsed


def _run(command: Command) -> int:
    start = time.perf_counter_ns()
    run_tool(command.argv, cwd=command.folder, timeout=command.timeout)
    return time.perf_counter_ns() - start

"""One commit's program in its folder: how it is built, checked and started."""

import json
import os
import random
import re
import shutil
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from kernwatch.workers.backends.command.google_benchmark import GoogleBenchmark
from kernwatch.workers.backends.command.harness import Harness, Ran
from kernwatch.workers.backends.command.nvbench import NVBench
from kernwatch.workers.backends.command.pytest_benchmark import PytestBenchmark
from kernwatch.workers.backends.command.whole import Printed, Wall
from kernwatch.workers.backends.processor import processor_name
from kernwatch.workers.checkouts.kept import KeptFolder, source_files
from kernwatch.workers.checkouts.search_paths import redirected
from kernwatch.workers.checkouts.staleness import is_compiled
from kernwatch.workers.children.launcher import pytest_plugin
from kernwatch.workers.children.launcher.commands import MAX_LOG_BYTES, MAX_OUTPUT_BYTES, Commands, Limits
from kernwatch.workers.host.endings import ending
from kernwatch.workers.host.nvml import nvidia_uuid
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.plans import Command
from kernwatch.workers.wire.programs import Made, Site

CHECK_TIMEOUT_S = 1800

_HARNESSES: dict[str | None, type[Harness]] = {
    "google-benchmark": GoogleBenchmark,
    "nvbench": NVBench,
    "pytest-benchmark": PytestBenchmark,
}
_BUILD_VARIABLES = re.compile(
    r"CC|CXX|AR|LD|(?!M)\w*FLAGS|LDLIBS|CMAKE_\w+|CUDA(CXX|HOSTCXX|ARCHS)|CPATH|C\w*_INCLUDE_PATH|LIBRARY_PATH"
)
_COMPILERS = ("cc", "c++", "gcc", "g++", "clang", "clang++", "nvcc", "hipcc", "ld")
_ERROR = re.compile(r"(?im)^.*\berror\b")


class Program:
    def __init__(self, site: Site, commands: Commands, scratch: Path) -> None:
        self._site, self._suite, self._commands, self._scratch = site, site.suite, commands, scratch
        self._root = Path(site.root)
        self._folder = self._root / site.folder

    def make(self) -> Made:
        start, build, clean = time.perf_counter(), self._suite.build, True
        if self._site.root != self._site.checkout:
            checkout = Path(self._site.checkout)
            names = source_files(checkout, self._site.folder)
            if build:
                # A copy of the user's own binary could pass for the result of a build that does nothing.
                names = [n for n in names if self._root / n != self._path or not is_compiled(checkout / n)]
                kept = KeptFolder(self._root, checkout, names)
                try:
                    clean = kept.build(lambda: self._build(build), self._setting(build), self._path)
                except Failed as error:
                    raise Failed("build_failed", str(error)) from None
            else:
                KeptFolder(self._root, checkout, names).fill()
        self._require_program()
        return Made(clean=clean, seconds=time.perf_counter() - start)

    def check(self) -> None:
        assert self._suite.check
        limits = Limits(CHECK_TIMEOUT_S, CHECK_TIMEOUT_S, MAX_LOG_BYTES)
        try:
            ran = self._run(self._moved(self._suite.check), limits)
        except Failed as error:
            raise Failed("wrong", f"the check failed: {error}") from None
        if ran.code:
            raise Failed("wrong", str(ran.failure(f"the check {ending(ran.code)}")))

    @cached_property
    def harness(self) -> Harness:
        suite, command = self._suite, self._moved(self._suite.command)
        if self._path and self._path.is_file() and "/" not in self._first_word:  # the commit's own, not one on PATH
            command = f"./{command}" if isinstance(command, str) else [f"./{command[0]}", *command[1:]]
        if suite.pattern is not None:
            return Printed(command, self._launch, self._scratch, suite.pattern)
        if suite.format == "wall":
            return Wall(command, self._launch, self._scratch, self._moved(suite.command, "."))
        return _HARNESSES[suite.format](command, self._launch, self._scratch)

    def _launch(self, command: str | list[str], *, entries: int = 1, codes: Sequence[int] = (0,)) -> Ran:
        timeout = self._site.timeout_s
        ran = self._run(command, Limits(timeout * entries, timeout, MAX_OUTPUT_BYTES, ", which --timeout sets"))
        if ran.code not in codes:
            raise ran.failure(f"it {ending(ran.code)}")
        return ran

    def _build(self, build: Command) -> None:
        ran = self._run(self._moved(build.argv), Limits(build.timeout, build.timeout, MAX_LOG_BYTES))
        if ran.code:
            # A parallel build goes on for a while after the line that says why it will fail.
            found = _ERROR.search(ran.stderr) or _ERROR.search(ran.stdout)
            cause = found.string[found.start() : found.start() + 3000].strip() if found else ""
            shown = f"{cause}\n…\n{ran.tail}" if cause[:200] not in ran.tail else ran.tail
            raise Failed("build_failed", f"the build {ending(ran.code)}:\n{shown}".removesuffix(":\n"))

    def _run(self, command: str | list[str], limits: Limits) -> Ran:
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        # The environment's size moves the stack, which on a host without address randomisation would stay put.
        padding = {"STACK_PADDING": "x" * random.randrange(4096)}
        return self._commands.run(argv, self._folder, self._environment | padding, limits)

    def _moved(self, command: str | list[str], root: str | None = None) -> str | list[str]:
        """A `bench.py` that makes paths from its own `__file__` means the copy that is built."""
        if isinstance(command, list):
            return [str(self._moved(word, root)) for word in command]
        return re.sub(
            rf"{re.escape(self._site.checkout)}(?![\w.-])", lambda _: root or self._site.root, command.strip()
        )

    @cached_property
    def _first_word(self) -> str:
        command = self._moved(self._suite.command)
        return command.split()[0] if isinstance(command, str) else command[0]

    @cached_property
    def _path(self) -> Path | None:
        """The file that the command starts with, where that is plain to see and would lie in the commit's folder."""
        plain = isinstance(self._suite.command, list) or re.fullmatch(r"[\w./+@-]+", self._first_word)
        path = Path(os.path.normpath(self._folder / self._first_word))
        return path if plain and path.is_relative_to(self._root) else None

    def _require_program(self) -> None:
        if not self._path or "/" not in self._first_word:
            return
        name, build = os.path.relpath(self._path, self._folder), self._suite.build
        if not self._path.exists():
            why = "the build did not make it" if build else "give a build command that makes it"
            raise Failed("build_failed", f"{name} does not exist; {why}")
        if build and not self._path.parent.resolve().is_relative_to(self._root):
            raise Failed("build_failed", f"a link leads {name} out of the commit's folder, to one place for both sides")

    @cached_property
    def _environment(self) -> dict[str, str]:
        site = self._site
        found = os.environ | redirected(("PATH", "LD_LIBRARY_PATH", "PYTHONPATH"), Path(site.working_tree), self._root)
        # First on Python's path, or a package that is installed from the working tree would serve both sides.
        python_path = [*self._moved(site.python_path), site.root, f"{site.root}/src", found.get("PYTHONPATH")]
        pytest_plugin.install(plugins := self._scratch / "plugins")
        found |= {"PYTHONPATH": os.pathsep.join(filter(None, [*python_path, str(plugins)]))}
        found |= {
            "PWD": str(self._folder),
            pytest_plugin.WORKING_TREE: site.working_tree,
            pytest_plugin.OWN_ROOT: site.root,
        }
        # With these, ccache knows a file again in the other side's folder.
        found |= {"CCACHE_BASEDIR": site.root, "CCACHE_NOHASHDIR": "1"}
        if site.compiler_cache:
            found["CCACHE_DIR"] = site.compiler_cache
        if site.root == site.checkout:
            found["PYTHONDONTWRITEBYTECODE"] = "1"
        if gpu := nvidia_uuid(site.hardware):
            found["CUDA_VISIBLE_DEVICES"] = gpu
        return found

    def _setting(self, build: Command) -> str:
        """make would not notice a change in any of these, and would build only the changed files the new way."""
        argv = self._moved(build.argv)
        named = re.findall(r"\$\{?(\w+)", " ".join(argv))
        variables = {n: value for n, value in sorted(os.environ.items()) if _BUILD_VARIABLES.fullmatch(n) or n in named}
        tools = [*_COMPILERS, *(os.environ[name] for name in ("CC", "CXX") if name in os.environ)]
        compilers = [Path(found).resolve() for tool in tools if (found := shutil.which(tool))]
        versions = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in compilers]
        return json.dumps([argv, self._site.folder, variables, versions, processor_name()])

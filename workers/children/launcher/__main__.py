"""Answers the pipeline's requests about both sides' programs."""

import sys
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from kernwatch.workers.backends.command.driver import gpus
from kernwatch.workers.children.launcher.commands import Commands
from kernwatch.workers.children.launcher.program import Program
from kernwatch.workers.wire import programs as m
from kernwatch.workers.wire.channel import EITHER_SIDE, Failed, Pulse, serve
from kernwatch.workers.wire.evidence import Evidence, ExplainEntry
from kernwatch.workers.wire.plans import Done


class Launcher:
    def __init__(self, scratch: Path) -> None:
        pulse = Pulse(scratch)
        self._scratch, self._commands = scratch, Commands(scratch, lambda: pulse.beat(EITHER_SIDE))
        self._programs: dict[str, Program] = {}

    def make(self, request: m.Make) -> m.Made:
        return self._program(request.site).make()

    def check(self, request: m.RunCheck) -> Done:
        self._program(request.site).check()
        return Done()

    def list_entries(self, request: m.ListEntries) -> m.Readings:
        return self._readings(request.site, self._program(request.site).harness.entries, watch_for_gpu=True)

    def run(self, request: m.RunEntries) -> m.Readings:
        def wanted() -> dict[str, m.Reading]:
            found = self._program(request.site).harness.run_apart(request.names, request.effort)
            return {name: found[name] for name in request.names if name in found}

        return self._readings(request.site, wanted, request.watch_for_gpu)

    def explain(self, request: ExplainEntry) -> Evidence:
        from kernwatch.workers.children.launcher.explaining import explain_entry  # most launchers never need it

        return explain_entry(request, [self._program(site).harness for site in request.sites])

    def _readings(self, site: m.Site, read: Callable[[], dict[str, m.Reading]], watch_for_gpu: bool) -> m.Readings:
        self._commands.watch_for_gpu = watch_for_gpu and site.suite.device is None and self._has_gpu
        start = time.perf_counter()
        try:
            entries = read()
        finally:
            self._commands.watch_for_gpu = False
        if len(entries) > m.MAX_ENTRIES:
            raise Failed("unsupported", f"it has more than {m.MAX_ENTRIES:,} entries; filter them in its command")
        harness = self._program(site).harness
        return m.Readings(
            entries=entries,
            selectable=harness.selectable,
            counts_samples=harness.counts_samples,
            seconds=time.perf_counter() - start,
            opened_gpu=self._commands.opened_gpu,
        )

    @cached_property
    def _has_gpu(self) -> bool:
        return bool(gpus())

    def _program(self, site: m.Site) -> Program:
        if site.root not in self._programs:
            self._programs[site.root] = Program(site, self._commands, self._scratch)
        return self._programs[site.root]


if __name__ == "__main__":
    launcher = Launcher(Path(sys.argv[1]))
    handlers = launcher.make, launcher.check, launcher.list_entries, launcher.run, launcher.explain
    serve(*handlers, explain=lambda error: f"{type(error).__name__}: {error}")

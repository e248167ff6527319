"""The pipeline's handle on one commit's program."""

from collections.abc import Callable

from kernwatch.reports.models import clip
from kernwatch.workers.backends.command.harness import FIRST_EFFORT
from kernwatch.workers.host.child import ChildFailed
from kernwatch.workers.host.trouble import rule_out_the_host
from kernwatch.workers.pipeline.programs.launcher import Launcher
from kernwatch.workers.wire import programs as m
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.evidence import Evidence, ExplainEntry
from kernwatch.workers.wire.plans import Done

MOST_IN_A_RUN = 64
_COPYING_S = 1800  # of a commit's files. The build has its own limit


class Program:
    def __init__(self, site: m.Site, launcher: Launcher) -> None:
        self.site, self._launcher = site, launcher
        self.failure: Failed | None = None
        """A failure of the whole program. All its entries then get this status."""
        self.offered: list[str] = []
        self.listed: dict[str, m.Reading] = {}
        self.verified = self.opened_gpu = False
        self.selectable, self.counts_samples = True, False
        self.start_s = 0.0
        """About what a run costs before its first entry."""

    def make(self) -> m.Made | None:
        try:
            return self._launcher.ask(m.Make(site=self.site), m.Made, _COPYING_S)
        except ChildFailed as error:
            self.failure = Failed("build_failed", str(error))
        return None

    def check(self) -> None:
        try:
            self._launcher.ask(m.RunCheck(site=self.site), Done)
            self.verified = True
        except ChildFailed as error:
            self.failure = Failed("wrong", str(error))

    def survey(self, wants: Callable[[str], bool]) -> None:
        """Lists the entries, and runs the wanted ones once, which finds those that fail and warms the file cache."""
        try:
            listing = self._launcher.ask(m.ListEntries(site=self.site), m.Readings)
        except ChildFailed as error:
            self.failure = self.failure or error
            return
        self.selectable, self.counts_samples = listing.selectable, listing.counts_samples
        self.start_s, self.opened_gpu = listing.seconds, listing.opened_gpu
        self.offered = list(listing.entries)
        self.listed = {name: reading for name, reading in listing.entries.items() if wants(name)}
        unrun = [name for name, reading in self.listed.items() if reading == m.Reading() and not self.failure]
        for start in range(0, len(unrun), MOST_IN_A_RUN):
            names = unrun[start : start + MOST_IN_A_RUN]
            found = self.run(names, FIRST_EFFORT, watch_for_gpu=True)
            for name in names:
                if name in found:
                    self.listed[name] = found[name]
                else:  # a test that times nothing, or a line of the program's own in the listing
                    del self.listed[name]
        if not self.failure and not self.listed and (unrun or not listing.entries):
            self.failure = Failed("crashed", "it has no benchmarks; check its format, and any filter in its command")

    def run(self, names: list[str], effort: m.Effort, watch_for_gpu: bool = False) -> dict[str, m.Reading]:
        request = m.RunEntries(site=self.site, names=names, effort=effort, watch_for_gpu=watch_for_gpu)
        try:
            answer = self._launcher.ask(request, m.Readings)
        except ChildFailed as error:
            return dict.fromkeys(names, m.Reading(status=error.status, message=clip(str(error))))
        self.opened_gpu |= answer.opened_gpu
        if any(reading.status == "crashed" for reading in answer.entries.values()):
            # No text is passed, so one entry's output cannot abort the rest.
            rule_out_the_host("", self._launcher.workspace.scratch)
        return answer.entries

    def evidence(self, request: ExplainEntry) -> Evidence:
        return self._launcher.ask(request, Evidence)

    def spelling(self, command: str | list[str] | None) -> str:
        """The same in both commits for a command that is, even where it is made from the `bench.py`'s own path."""
        return str(command).replace(self.site.checkout, "")

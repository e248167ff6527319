"""Google Benchmark: many short repetitions of the entries that a filter names."""

import re
from functools import cached_property

from kernwatch.formats.entries import Entry
from kernwatch.formats.namesakes import Namesakes
from kernwatch.workers.backends.command.harness import SAMPLE_S, Harness, Ran, entry_name, readings
from kernwatch.workers.wire.programs import MAX_SAMPLES_OF_A_RUN, Effort, Reading

_MAX_FILTER_CHARACTERS = 20_000  # std::regex refuses 100,000 states, and Linux an argument of 128 KiB
_STRAY_WAITS = 1  # the number of waits in starting a process varies a little
_OWN_CLOCK = re.compile("/(manual_time|real_time|process_time|threads:)")


def _literal(name: str) -> str:
    """For POSIX's extended expressions, which allow a backslash before these characters only."""
    return re.sub(r"[.\[\\()*+?{|^$]", r"\\\g<0>", name)


class GoogleBenchmark(Harness):
    counts_samples = True

    @cached_property
    def _listing(self) -> Ran:
        return self.launch(self.with_arguments("--benchmark_list_tests=true"))

    @cached_property
    def _waits_at_rest(self) -> int:
        """How often a run that times nothing waits. The least of two runs, since the first also waits for the disk."""
        return min(self._listing.waits, self.launch(self.with_arguments("--benchmark_list_tests=true")).waits)

    @cached_property
    def _listed(self) -> dict[str, str]:
        """The program's own name for each entry."""
        lines = self._listing.stdout.splitlines()
        namesakes = Namesakes()
        return {entry_name(namesakes.name(line, index)): line for index, line in enumerate(lines) if line.strip()}

    def entries(self) -> dict[str, Reading]:
        return dict.fromkeys(self._listed, Reading())

    def run(self, names: list[str], effort: Effort) -> dict[str, Reading]:
        wanted = "|".join(dict.fromkeys(_literal(self._listed[name]) for name in names))
        if len(wanted) > _MAX_FILTER_CHARACTERS and (half := len(names) // 2):
            return self.run(names[:half], effort) | self.run(names[half:], effort)
        command = self.with_arguments(
            f"--benchmark_filter=^({wanted})$",
            f"--benchmark_min_time={SAMPLE_S:f}",  # with no `s`, which versions before 1.8 refuse
            f"--benchmark_repetitions={effort.samples}",
            "--benchmark_report_aggregates_only=false",
            f"--benchmark_out={self.results}",
            "--benchmark_out_format=json",
        )
        ran = self.launch(command, entries=len(names))
        # The name was not a benchmark, but a line that the program printed beside its listing.
        if "Failed to match any benchmarks" in ran.stderr:
            return {}
        entries = self.parse("google-benchmark", ran)
        found = readings(entries)
        # If it never blocked, real time exceeds CPU time only by what other processes took, so CPU time is better.
        if 0 < ran.waits <= self._waits_at_rest + _STRAY_WAITS:
            for entry in entries:
                if isinstance(entry, Entry) and _has_plain_processor_time(entry, found[entry.benchmark]):
                    times = list(entry.processor_ns[-MAX_SAMPLES_OF_A_RUN:])
                    found[entry.benchmark] = found[entry.benchmark].model_copy(update={"processor_ns": times})
        return found


def _has_plain_processor_time(entry: Entry, reading: Reading) -> bool:
    real = entry.samples or [entry.value]
    if reading.status != "ok" or _OWN_CLOCK.search(entry.benchmark) or len(entry.processor_ns) != len(real):
        return False
    # A coarse clock gives nothing for most repetitions, and too much for the rest.
    shares = [used / passed for used, passed in zip(entry.processor_ns, real, strict=True)]
    return all(0.001 < share < 1.1 for share in shares) and min(entry.processor_ns) > 1e-6

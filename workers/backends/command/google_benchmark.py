"""Google Benchmark: many short repetitions of the entries that a filter names."""

import re
from functools import cached_property

from kernwatch.formats.namesakes import Namesakes
from kernwatch.workers.backends.command.harness import SAMPLE_S, Harness, entry_name, readings
from kernwatch.workers.wire.programs import Effort, Reading

_MAX_FILTER_CHARACTERS = 20_000  # std::regex refuses 100,000 states, and Linux an argument of 128 KiB


def _literal(name: str) -> str:
    """For POSIX's extended expressions, which allow a backslash before these characters only."""
    return re.sub(r"[.\[\\()*+?{|^$]", r"\\\g<0>", name)


class GoogleBenchmark(Harness):
    counts_samples = True

    @cached_property
    def _listed(self) -> dict[str, str]:
        """The program's own name for each entry."""
        lines = self.launch(self.with_arguments("--benchmark_list_tests=true")).stdout.splitlines()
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
        # A line that the program printed by itself was listed too.
        if "Failed to match any benchmarks" in ran.stderr:
            return {}
        return readings(self.parse("google-benchmark", ran))

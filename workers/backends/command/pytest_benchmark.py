"""pytest-benchmark: short rounds, with the tests that are not wanted deselected."""

import re
from collections.abc import Iterator
from functools import cached_property
from xml.etree import ElementTree

from kernwatch.reports.models import clip
from kernwatch.workers.backends.command.harness import SAMPLE_S, Harness, entry_name, readings
from kernwatch.workers.wire.programs import Effort, Reading

_SOME_FAILED, _NONE_COLLECTED = 1, 5
_COMMON = ("-p", "no:cacheprovider", "--color=no", "--verbosity=-1", "--benchmark-only", "--benchmark-enable")


def _junit_name(test: str) -> str:
    path, bracket, parameters = test.partition("[")
    file, *names = path.split("::")
    return ".".join([file.removesuffix(".py").replace("/", "."), *names]) + bracket + parameters


class PytestBenchmark(Harness):
    @cached_property
    def _tests(self) -> dict[str, str]:
        """Each entry's node id. Tests that time nothing are among them, until a run shows that."""
        ran = self.launch(self.with_arguments(*_COMMON, "--collect-only"), codes=(0, _NONE_COLLECTED))
        listed = re.split(r"(?m)^$", ran.stdout.strip())[0]
        return {entry_name(line): line for line in listed.splitlines() if "::" in line}

    def entries(self) -> dict[str, Reading]:
        return dict.fromkeys(self._tests, Reading())

    def run(self, names: list[str], effort: Effort) -> dict[str, Reading]:
        wanted = [self._tests[name] for name in names]
        # pytest deselects by prefix, which must not take a wanted test along.
        unwanted = [test for test in self._tests.values() if not any(one.startswith(test) for one in wanted)]
        files = {test.partition("::")[0] for test in wanted}
        prefixes = (test if (file := test.partition("::")[0]) in files else f"{file}::" for test in unwanted)
        outcomes = self.results.with_name("outcomes.xml")
        outcomes.unlink(missing_ok=True)
        command = self.with_arguments(
            *_COMMON,
            *(f"--deselect={prefix}" for prefix in dict.fromkeys(prefixes)),
            "--maxfail=0",
            f"--benchmark-min-time={SAMPLE_S:f}",
            f"--benchmark-max-time={effort.seconds:f}",
            "--benchmark-min-rounds=1",
            f"--benchmark-json={self.results}",
            f"--benchmark-storage={self.results.parent}",
            f"--junitxml={outcomes}",
        )
        ran = self.launch(command, entries=len(names), codes=(0, _SOME_FAILED))
        try:
            untimed = dict(self._untimed(ElementTree.parse(outcomes).getroot()))
        except (OSError, ElementTree.ParseError):
            raise ran.failure("it did not finish as pytest does") from None
        if not (self.results.is_file() and self.results.stat().st_size):
            return untimed
        return readings(self.parse("pytest-benchmark", ran)) | untimed

    def _untimed(self, outcomes: ElementTree.Element) -> Iterator[tuple[str, Reading]]:
        names = {_junit_name(test): name for name, test in self._tests.items()}
        for case in outcomes.iter("testcase"):
            if not (name := names.get(f"{case.get('classname')}.{case.get('name')}")):
                continue
            for outcome in case:
                message = outcome.get("message", "")
                if outcome.tag == "skipped" and not message.startswith("Skipping non-benchmark"):
                    yield name, Reading(status="unsupported", message=clip(f"skipped: {message}"))
                elif outcome.tag in ("failure", "error"):
                    asserted = outcome.tag == "failure" and message.startswith(("assert", "AssertionError"))
                    yield name, Reading(status="wrong" if asserted else "crashed", message=clip(f"failed: {message}"))

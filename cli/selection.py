"""The options that say what to measure, and how. `run`, `compare` and `submit` share them."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Literal, cast

from typer import Option

from kernwatch.cli.errors import refuse
from kernwatch.cli.suite import SuiteChoice
from kernwatch.reports.backends import BACKENDS, Backend

if TYPE_CHECKING:
    from kernwatch.workers.task import Options, Tuning


BackendName = StrEnum("BackendName", BACKENDS)  # type: ignore[misc]  # Typer takes a list's choices from an enum

Backends = Annotated[
    list[BackendName] | None, Option(metavar="NAME", help=f"Only this backend: {', '.join(BackendName)}. Repeatable.")
]


Labels = Annotated[list[str] | None, Option(metavar="WORD", help="Only workers with this label. Repeatable.")]


def backend_names(backends: Backends) -> list[Backend]:
    return list(dict.fromkeys(cast(Backend, backend.value) for backend in backends or ()))


@dataclass(frozen=True)
class Selection(SuiteChoice):
    backend: Backends = None
    device: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Only devices whose name contains or matches this. Repeatable.")
    ] = None
    benchmark: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this benchmark; * matches anything. Repeatable.")
    ] = None
    case: Annotated[
        list[str] | None, Option(metavar="VALUES", help="Only cases like n=64 or m=4,k=256. Repeatable.")
    ] = None
    variant: Annotated[list[str] | None, Option(metavar="VALUES", help="Only variants like tile=4. Repeatable.")] = None
    full: Annotated[bool, Option("--full", help="Also the cases and variants kept for full runs.")] = False
    cache: Annotated[
        Literal["warm", "cold"] | None, Option(help="Time with warm caches, or flush them before each launch.")
    ] = None
    threshold: Annotated[
        float | None, Option(metavar="PERCENT", help="The smallest change that counts: the benchmark's own, or 1.")
    ] = None
    timeout: Annotated[
        float, Option(metavar="SECONDS", help="For one launch of a kernel, or one entry of a suite.")
    ] = 30
    budget: Annotated[float, Option(metavar="SECONDS", help="Timing for one comparison.")] = 6
    measure_identical: Annotated[
        bool, Option("--measure-identical", help="Time identical code against itself too.")
    ] = False
    sanitize: Annotated[
        bool, Option("--sanitize", help="Also run each kernel once under a checker of memory errors, untimed.")
    ] = False
    explain: Annotated[
        bool, Option("--explain", help="Profile both sides of every change, to say more of why it happened.")
    ] = False
    explain_worst: Annotated[
        int | None, Option(metavar="N", help="As --explain, for a benchmark's N worst changes: 0, or in a service 3.")
    ] = None
    python: Annotated[
        str | None, Option(metavar="PATH", help="The interpreter that runs each bench.py. It needs only NumPy.")
    ] = None

    def scope(self, labels: list[str] | None, tuning: "Tuning | None" = None) -> dict[str, object]:
        """As a service takes it for a job, a followed branch or a link."""
        return {
            "backends": backend_names(self.backend),
            "devices": self.device or [],
            "labels": labels or [],
            "options": self.options().model_copy(update={"tune": tuning}).model_dump(),
        }

    def options(self) -> "Options":
        from pydantic import ValidationError

        from kernwatch.workers.task import Options

        try:
            return Options(
                benchmarks=self.benchmark or [],
                cases=self.case or [],
                variants=self.variant or [],
                full=self.full,
                cache=self.cache,
                threshold=self.threshold,
                timeout=self.timeout,
                budget=self.budget,
                measure_identical=self.measure_identical,
                sanitize=self.sanitize,
                explain=self.explain,
                explain_worst=self.explain_worst,
                python=self.python,
                suite=self.suite_options(),
            )
        except ValidationError as error:
            problem = error.errors()[0]
            option = str(problem["loc"][0]).removesuffix("s").replace("_", "-")
            refuse(f"--{option}: {problem['msg'].removeprefix('Value error, ')}")


@dataclass(frozen=True)
class SearchSelection(Selection):
    """Less the options that mean nothing to a search: a suite has no variants, and a winner gets no reasons."""

    suite: None = field(default=None, init=False)
    format: None = field(default=None, init=False)
    pattern: None = field(default=None, init=False)
    build: None = field(default=None, init=False)
    check: None = field(default=None, init=False)
    explain: bool = field(default=False, init=False)
    explain_worst: None = field(default=None, init=False)

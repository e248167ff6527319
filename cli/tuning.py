"""The options of a search for the best variant. `tune` and `submit --tune` share them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kernwatch.cli.errors import refuse

if TYPE_CHECKING:
    from kernwatch.reports.models import Report, Values
    from kernwatch.workers.task import Tuning

_MAX_START_BYTES = 256 << 20


@dataclass(frozen=True)
class Searching:
    evaluations: Annotated[
        int | None, Option(metavar="N", help="Variants to try for each case and device: 200, without --seconds.")
    ] = None
    seconds: Annotated[
        float | None, Option("--seconds", metavar="SECONDS", help="Of searching, for each case and device.")
    ] = None
    seed: Annotated[int, Option(metavar="N", help="For the search's random choices.")] = 0
    start_from: Annotated[
        Path | None,
        Option(metavar="FILE", help="First try the best variants of this earlier --json or --winners file."),
    ] = None
    winners: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the winners: as a C header to a .h file, else as JSON.")
    ] = None

    def __post_init__(self) -> None:
        if self.winners and (self.winners.is_dir() or not self.winners.parent.is_dir()):
            refuse(f"--winners cannot write {self.winners}: give a file in a folder that exists")

    def tuning(self) -> "Tuning":
        from pydantic import ValidationError

        from kernwatch.workers.task import Tuning

        try:
            return Tuning(evaluations=self.evaluations, seconds=self.seconds, seed=self.seed, start=self._start())
        except ValidationError as error:
            problem = error.errors()[0]
            refuse(f"--{problem['loc'][0]}: {problem['msg'].replace('Input', 'It')}")

    def write(self, report: "Report") -> None:
        """An earlier file is left as it is where nothing has won."""
        from kernwatch.reports.winners import c_header

        if self.winners and report.winners:
            header = self.winners.suffix in (".h", ".hpp", ".cuh")
            text = c_header(report.winners) if header else report.model_dump_json(include={"winners"}, indent=2) + "\n"
            self.winners.write_text(text, encoding="utf-8")

    def _start(self) -> list["Values"]:
        import json

        from pydantic import TypeAdapter, ValidationError

        from kernwatch.reports.models import Winner
        from kernwatch.workers.task import starting_variants

        if self.start_from is None:
            return []
        if self.start_from.stat().st_size > _MAX_START_BYTES:
            refuse(f"--start-from: {self.start_from} is over the limit of {_MAX_START_BYTES >> 20} MiB")
        try:
            winners = TypeAdapter(list[Winner]).validate_python(json.loads(self.start_from.read_bytes())["winners"])
        except (ValidationError, KeyError, TypeError):
            winners = []
        except (ValueError, RecursionError) as error:
            refuse(f"--start-from: {self.start_from} is not JSON: {error}")
        if not winners:
            refuse(f"--start-from: {self.start_from} has no winners. Give what `kernwatch tune --json` printed")
        return starting_variants(winners)

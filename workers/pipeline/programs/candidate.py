"""What the pipeline knows of one entry of one commit's program."""

from dataclasses import dataclass, field

from kernwatch.workers.pipeline.candidate import Candidate
from kernwatch.workers.pipeline.programs.program import Program


@dataclass(kw_only=True, eq=False)
class ProgramCandidate(Candidate):
    program: Program
    name: str
    unit: str = "ns"
    time_ns: float = 0
    """From its first run, for sizing the later ones."""
    remarks: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        return self.remarks


def candidate_of(program: Program, name: str) -> ProgramCandidate | None:
    """None where the program is known not to have that entry. A failure of the whole program is every entry's."""
    reading, failure = program.listed.get(name), program.failure
    check = program.spelling(program.site.suite.check)
    entry = ProgramCandidate(program=program, name=name, variant={}, verified=program.verified, check=check)
    if failure and (reading or not program.listed):
        entry.status, entry.message = failure.status, str(failure)
    elif reading:
        entry.status, entry.message, entry.unit = reading.status, reading.message, reading.unit
        entry.time_ns = min(reading.times_ns, default=0)
        entry.remarks += filter(None, [reading.note])
    else:
        return None
    return entry

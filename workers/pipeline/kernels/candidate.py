"""What the pipeline knows of one variant of one commit."""

import itertools
from dataclasses import dataclass, field

from kernwatch.reports.models import Status
from kernwatch.workers.pipeline.planning import Planner
from kernwatch.workers.wire import messages as m

_ids = itertools.count()


@dataclass
class Candidate:
    """One variant of one commit, on its way to a time."""

    planner: Planner
    subject: m.Subject
    launches: list[m.Launch]
    prepared: m.Prepared
    artifacts: list[m.Artifact] = field(default_factory=list)
    status: Status = "ok"
    message: str | None = None
    verified: bool = False
    id: int = field(default_factory=lambda: next(_ids))

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    def held_alike(self, other: "Candidate") -> bool:
        """The same bytes would be right for both, or wrong for both."""
        ours, theirs = ((one.prepared.expected, one.planner.plan().check) for one in (self, other))
        return ours == theirs and not (self.prepared.own_check or other.prepared.own_check)

    def check(self, outputs: m.Outputs) -> None:
        self.planner.check(self.subject, outputs)

    def side(self) -> m.Side:
        buffers, folder = self.prepared.buffers, self.prepared.folder
        return m.Side(id=self.id, launches=self.launches, artifacts=self.artifacts, buffers=buffers, folder=folder)

    def same_code(self, other: "Candidate") -> bool:
        pairs = zip(self.artifacts, other.artifacts, strict=True)
        return 0 < len(self.artifacts) == len(other.artifacts) and all({*a.digests} & {*b.digests} for a, b in pairs)

    def identical_to(self, other: "Candidate") -> bool:
        def launches(candidate: Candidate) -> list[object]:
            return [
                (launch.args, launch.groups, launch.recipe.entry, launch.recipe.group_size, launch.recipe.constants)
                for launch in candidate.launches
            ]

        same_data = self.prepared.buffers == other.prepared.buffers
        return self.same_code(other) and same_data and launches(self) == launches(other)

"""What the pipeline knows of one variant of one commit's kernel."""

import itertools
from dataclasses import dataclass, field

from kernwatch.reports.models import BuildCost
from kernwatch.workers.pipeline.candidate import Candidate
from kernwatch.workers.pipeline.planning import Planner
from kernwatch.workers.wire import messages as m

_ids = itertools.count()


@dataclass(kw_only=True, eq=False)
class KernelCandidate(Candidate):
    planner: Planner
    subject: m.Subject
    launches: list[m.Launch]
    prepared: m.Prepared
    also_held_by: Planner | None = None
    """Base's planner, where its tolerances or check may be the stricter."""
    artifacts: list[m.Artifact] = field(default_factory=list)
    checker_note: str | None = None
    id: int = field(default_factory=lambda: next(_ids))

    @property
    def cost(self) -> BuildCost | None:
        if not self.artifacts:
            return None
        costs = [artifact.cost for artifact in {one.folder: one for one in self.artifacts}.values()]
        figures = {}
        for name in BuildCost.model_fields:
            if known := [value for cost in costs if (value := getattr(cost, name)) is not None]:
                figures[name] = max(known) if name in ("registers", "shared_bytes") else sum(known)
        return BuildCost(**figures)

    @property
    def notes(self) -> list[str]:
        built = (note for artifact in self.artifacts for note in artifact.notes)
        return [*self.prepared.doubts, *built, *filter(None, [self.checker_note])]

    def misuse_of_setup(self) -> str | None:
        """Why its set-up calls are not allowed, if so. An untimed call must not be able to write the answer."""
        if self.launches and all(launch.setup for launch in self.launches):
            return "all its launches have setup=True, so there is nothing to time"
        for arg in (arg for launch in self.launches if launch.setup for arg in launch.args):
            if isinstance(arg, m.Pointer) and self.prepared.buffers[arg.buffer].role in ("output", "in_place"):
                return f"a launch with setup=True is not timed, so it cannot be given the output {arg.buffer!r}"
        return None

    def held_alike(self, other: "KernelCandidate") -> bool:
        """Whether both are held to the same check, so that any output is right for both or wrong for both."""
        ours, theirs = ((one.prepared.expected, one.check) for one in (self, other))
        return ours == theirs and not (self.prepared.own_check or other.prepared.own_check)

    def check_outputs(self, outputs: m.Outputs) -> None:
        self.planner.check(self.subject, outputs, self.also_held_by)

    def side(self) -> m.Side:
        buffers, folder = self.prepared.buffers, self.prepared.folder
        return m.Side(
            id=self.id,
            launches=self.launches,
            artifacts=self.artifacts,
            buffers=buffers,
            folder=folder,
            root=str(self.planner.checkout.root),
        )

    def same_code(self, other: "KernelCandidate") -> bool:
        pairs = zip(self.artifacts, other.artifacts, strict=True)
        return 0 < len(self.artifacts) == len(other.artifacts) and all({*a.digests} & {*b.digests} for a, b in pairs)

    def identical_to(self, other: "KernelCandidate") -> bool:
        def launches(candidate: KernelCandidate) -> list[object]:
            return [
                (launch.args, launch.groups, launch.setup, recipe.entry, recipe.group_size, recipe.constants)
                for launch in candidate.launches
                for recipe in [launch.recipe]
            ]

        if self.planner is not other.planner and any(artifact.opens_files for artifact in self.artifacts):
            return False
        same_data = self.prepared.buffers == other.prepared.buffers
        return self.same_code(other) and same_data and launches(self) == launches(other)

"""One commit as its callers see it, and one of its variants."""

import os
import sys
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

from kernwatch.reports.models import Activity, BuildCost, CallProfile
from kernwatch.workers.backends.host import last_level_cache_bytes
from kernwatch.workers.host.child import Interpreter
from kernwatch.workers.pipeline.candidate import Candidate
from kernwatch.workers.pipeline.interpreters import run_command
from kernwatch.workers.pipeline.planning import Planner
from kernwatch.workers.pipeline.work import Work
from kernwatch.workers.wire import calls as m

_LEAST_BUILD_NS = 10e6  # any first call is slower than the next, by about this much at most


class Side:
    def __init__(self, planner: Planner, work: Work) -> None:
        self.planner, self._work = planner, work
        self.folder = Path(tempfile.mkdtemp(dir=work.workspace.scratch))
        self.caches, self.outputs = self.folder / "caches", self.folder / "outputs.npz"
        self.imports: m.Imports | None = None
        """Known once a caller has run its code."""
        self.variables: dict[str, str] = {}
        """What its code sets. A library may read them as it is imported, so they must be set before that."""

    @property
    def interpreter(self) -> Interpreter:
        own = self.planner.interpreter
        return replace(own, variables=(*own.variables, *self.variables.items()))

    def build(self) -> None:
        """Its compiled extensions. Raises `ChildFailed`."""
        calls, root, own = self.planner.plan().calls, self.planner.checkout.root, self.planner.interpreter
        if calls and (build := calls.build):
            search = "PATH", os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
            command = m.RunCommand(argv=build.argv, folder=str(root / build.folder), timeout=build.timeout)
            run_command(command, self._work.workspace, [root], replace(own, variables=(search, *own.variables)))

    def start(self, rehearse: list[m.Subject], foresee: list[m.Subject]) -> m.Start:
        request, method = self.planner.request, self._work.method
        return m.Start(
            root=request.root,
            folder=request.folder,
            path=request.python_path,
            working_tree=request.working_tree,
            own=str(self.folder),
            caches=str(self.caches),
            gpu=self._work.device.kind == "gpu",
            cache=method.cache,
            harmless_feedback=method.harmless_feedback,
            host_cache_bytes=last_level_cache_bytes(),
            rehearse=rehearse,
            foresee=foresee,
        )


@dataclass(kw_only=True, eq=False)
class CallCandidate(Candidate):
    side: Side
    subject: m.Subject
    whole_call: bool = False
    """On a GPU, it asks to be judged on the whole call's time."""
    problem: m.Posed | None = None
    build_ns: float = 0
    remembers: float | None = None
    gpu_share: float = 0
    concluded: m.Concluded | None = None
    call_ns: list[float] = field(default_factory=list)
    """The median of each block."""
    device_ns: list[float] = field(default_factory=list)

    @property
    def answers(self) -> tuple[str, str] | None:
        """Fingerprints of what it is given, and of what it must give."""
        return (self.problem.inputs, self.problem.expected) if self.problem else None

    @property
    def cost(self) -> BuildCost | None:
        if not self.verified:
            return None
        kernels = [one for one in self.concluded.activities if one.kind == "kernel"] if self.concluded else []
        return BuildCost(
            time_ns=self.build_ns if self.build_ns > _LEAST_BUILD_NS else None,
            registers=max((one.registers or 0 for one in kernels), default=None),
            shared_bytes=max((one.shared_bytes or 0 for one in kernels), default=None),
        )

    @property
    def notes(self) -> list[str]:
        return self.problem.doubts if self.ok and self.problem else []

    @property
    def profile(self) -> CallProfile | None:
        if not (self.ok and self.concluded and self.call_ns):
            return None
        return CallProfile(
            call_ns=median(self.call_ns),
            device_ns=median(self.device_ns) if self.device_ns else None,
            activities=[Activity(**vars(one)) for one in self.concluded.activities],
            autotuned=self.concluded.autotuned,
        )

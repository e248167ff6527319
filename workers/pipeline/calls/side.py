"""One commit as its callers see it."""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from kernwatch.workers.backends.host import last_level_cache_bytes
from kernwatch.workers.checkouts.search_paths import redirected
from kernwatch.workers.host.child import Interpreter
from kernwatch.workers.pipeline.interpreters import run_command
from kernwatch.workers.pipeline.planning import Planner
from kernwatch.workers.pipeline.work import Work
from kernwatch.workers.wire import calls as m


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
        own, checkout = self.planner.interpreter, self.planner.checkout
        libraries = redirected(("LD_LIBRARY_PATH",), checkout.working_tree or checkout.root, checkout.root)
        return replace(own, variables=(*libraries.items(), *own.variables, *self.variables.items()))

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

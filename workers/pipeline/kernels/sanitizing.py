"""The pipeline's end of `--sanitize`."""

import dataclasses
from contextlib import closing

from kernwatch.reports.models import Device, clip
from kernwatch.workers.host.child import Child, ChildFailed, Workspace
from kernwatch.workers.pipeline.kernels.candidate import KernelCandidate
from kernwatch.workers.wire import messages as m

_START_S = 20  # on top of the launch's timeout, for the checker to start and rebuild the kernel
_ANY_SIZE = 1 << 62


def _with_room_for_shadow(workspace: Workspace) -> Workspace:
    """ASan reserves terabytes that it never touches. The worker still ends a sandbox that uses more than its share."""
    if not (sandbox := workspace.sandbox):
        return workspace
    limits = dataclasses.replace(sandbox.limits, memory_bytes=_ANY_SIZE)
    return dataclasses.replace(workspace, sandbox=dataclasses.replace(sandbox, limits=limits))


def sanitize(candidate: KernelCandidate, device: Device, workspace: Workspace, timeout_s: float) -> None:
    """A finding makes the candidate wrong, or explains why it failed. Anything else becomes a note."""
    checkout, timeout_s = candidate.planner.checkout, timeout_s + _START_S
    request = m.Sanitize(
        device=device.model_copy(update={"ceilings": None}),
        root=str(checkout.root),
        python_path=list(checkout.python_path),
        side=candidate.side(),
        timeout=timeout_s,
    )
    workspace = _with_room_for_shadow(workspace) if device.backend == "c" else workspace
    module = "kernwatch.workers.children.checker"
    with closing(Child(module, workspace, [checkout.root], gpu=device.kind == "gpu")) as checker:
        try:
            answer = checker.ask(request, m.Sanitized, 3 * timeout_s)
        except ChildFailed as error:
            answer = m.Sanitized(note=clip(f"not sanitized: {error}"))
    if answer.finding:
        candidate.message = "\n".join(filter(None, [answer.finding, candidate.message]))
        candidate.status, candidate.verified = "wrong" if candidate.ok else candidate.status, False
    else:
        candidate.checker_note = answer.note

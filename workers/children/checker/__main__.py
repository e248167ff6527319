"""Starts a checked process for each variant, and reads what its checker printed."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kernwatch.reports.models import clip
from kernwatch.workers.children.checker.launch import FINISHED, Order
from kernwatch.workers.children.checker.tools import CHECKERS, Checker, NoChecker
from kernwatch.workers.wire import messages as m
from kernwatch.workers.wire.channel import serve

_MAX_OUTPUT_BYTES = 1 << 20


def _run(checker: Checker, request: m.Sanitize, more: Sequence[str]) -> tuple[str, int | None]:
    """What it printed, and its exit status unless time ran out."""
    order = Order(request=request, flags=list(checker.flags), own_device=checker.own_device, scratch=sys.argv[1])
    argv = [*checker.prefix, *more, sys.executable, "-P", "-m", Order.__module__]
    search = os.pathsep.join(filter(None, [*request.python_path, os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": search, **checker.environment}
    with tempfile.TemporaryFile() as log:
        try:
            data, timeout = order.model_dump_json().encode(), request.timeout
            status = subprocess.run(
                argv, input=data, env=environment, stdout=log, stderr=log, timeout=timeout
            ).returncode
        except subprocess.TimeoutExpired:
            status = None
        log.seek(0)
        output = log.read(_MAX_OUTPUT_BYTES)
        log.seek(max(log.tell(), os.fstat(log.fileno()).st_size - 4096))
        return (output + log.read()).decode(errors="replace").replace(f"{request.root}/", ""), status


def sanitize(request: m.Sanitize) -> m.Sanitized:
    os.chdir(Path(request.root))
    try:
        checker = CHECKERS[request.device.backend]([launch.recipe for launch in request.side.launches])
    except NoChecker as error:
        return m.Sanitized(note=clip(f"not sanitized: {error}"))
    (output, status), where = _run(checker, request, ()), ""
    if status is None and checker.quick and not checker.finding(output):
        (output, status), where = _run(checker, request, checker.quick), " in the first and last groups"
    if finding := checker.finding(output.replace(FINISHED, "")):
        return m.Sanitized(finding=clip(finding))
    if status == 0 and FINISHED in output:
        return m.Sanitized(note=f"{checker.name} found nothing{where}")
    if status is None:
        reason = f"took over {request.timeout:g} s; choose a smaller case, or raise --timeout"
    else:
        reason = f"could not run it: {output.replace(FINISHED, '').strip()[-600:] or f'exit status {status}'}"
    return m.Sanitized(note=clip(f"not sanitized: {checker.name} {reason}"))


if __name__ == "__main__":
    serve(sanitize, explain=lambda error: f"{type(error).__name__}: {error}")

"""What an exception in a user's code means for a result, and how it is shown."""

import re
import sys
import traceback
from pathlib import Path
from types import ModuleType

import numpy as np

from kernwatch.reports.terms import MAX_MESSAGE, Status
from kernwatch.workers.children.planner.loading import is_ours, missing_package
from kernwatch.workers.children.planner.tolerance import first_difference
from kernwatch.workers.wire.channel import Failed

# By name, since the libraries that define them may not be installed.
_TOO_LARGE = {"OutOfMemoryError", "OutOfResources"}
_NOT_BUILT = {
    *("ImportError", "SyntaxError", "CompilationError", "PTXASError", "BackendCompilerFailed", "InductorError"),
    *("CompileException", "NVRTCError", "TypingError", "LoweringError"),
}
_TOO_LARGE_TEXT = re.compile(r"RESOURCE_EXHAUSTED|CUDA error: out of memory|CUDA_ERROR_OUT_OF_MEMORY|_ALLOC_FAILED")
_NOT_BUILT_TEXT = re.compile(r"Error building extension|PassManager::run failed")
_HIDDEN_GPU = re.compile(r"No CUDA GPUs are available|no NVIDIA driver|cudaErrorNoDevice|0 active drivers")
_MOST_FRAMES = 12


def status_of(error: BaseException) -> Status:
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if kinds & _TOO_LARGE or _TOO_LARGE_TEXT.search(str(error)):
        return "unsupported"
    return "build_failed" if kinds & _NOT_BUILT or _NOT_BUILT_TEXT.search(str(error)) else "crashed"


def explained(error: BaseException, root: Path) -> str:
    """Python's traceback without kernwatch's frames, with paths from the checkout's root, and what to do about it."""
    shown: traceback.TracebackException | None = traceback.TracebackException.from_exception(error)
    assert shown is not None
    whole = shown
    while shown:
        frames = [frame for frame in shown.stack if not (is_ours(frame.filename) or frame.filename.startswith("<fro"))]
        shown.stack[:] = frames[: _MOST_FRAMES // 2] + frames[_MOST_FRAMES // 2 :][-_MOST_FRAMES // 2 :]
        shown = shown.__cause__ or shown.__context__
    text = "".join(whole.format()).replace(f"{root}/", "").strip()
    advice = missing_package(error)
    if _HIDDEN_GPU.search(str(error)):
        advice = 'A call sees a GPU only if it asks for one, with Call(..., device="cuda").'
    elif status_of(error) == "unsupported":
        advice = "It does not fit on this GPU. Two processes hold the problem, one for each side."
    if len(text) > (room := MAX_MESSAGE - 1000):  # the cause comes last
        text = f"{text[: room // 3]}\n…\n{text[-room * 2 // 3 :]}"
    return f"{text}\n{advice}" if advice else text


class Seal:
    """The user's code shares a process with the code that times and checks it, and may have replaced some of that."""

    def __init__(self) -> None:
        modules = [module for name, module in sys.modules.items() if name.startswith("kernwatch.workers.")]
        classes = [one for module in modules for one in vars(module).values() if isinstance(one, type)]
        owners: list[ModuleType | type] = [
            *modules,
            *(one for one in classes if one.__module__.startswith("kernwatch.")),
        ]
        self._parts = [(one, name, part) for one in owners for name, part in vars(one).items() if callable(part)]
        self._parts += [(np, name, getattr(np, name)) for name in ("isclose", "allclose", "array_equal")]

    def require_unbroken(self) -> None:
        for owner, name, part in self._parts:
            if vars(owner).get(name) is not part:
                raise Failed("wrong", f"it replaced {owner.__name__}.{name}, which is needed to time or check it")
        if not first_difference("", np.ones(2), np.full(2, 2.0)):
            raise Failed("wrong", "it changed NumPy so that a wrong answer would pass")

"""Times each line of a project's own Python code, and counts what it calls and allocates."""

import sys
import tracemalloc
from collections import Counter
from collections.abc import Callable
from linecache import getline
from pathlib import Path
from platform import python_version
from statistics import median
from time import perf_counter, perf_counter_ns
from types import CodeType, FrameType, ModuleType
from typing import Any

from kernwatch.reports.terms import clip
from kernwatch.workers.children.caller.trial import Trial
from kernwatch.workers.wire import traces as m

_MOST_ROUNDS = 25
_COMPILERS = ("triton", "torch/_dynamo", "torch/_inductor", "jax/", "numba/", "cupy/")
_COMPILING = ("compile", "_compile", "compile_fx", "backend_compile", "compile_extra", "compile_using_nvrtc")
_INLINE = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")  # frames of their own, but part of a line

Place = tuple[CodeType, int]


def _name(code: CodeType) -> str:
    return clip(getattr(code, "co_qualname", code.co_name).rpartition("<locals>.")[2], 200)


class Tracer:
    def __init__(self, root: Path, trial: Trial) -> None:
        self._root, self._trial = f"{root}/", trial

    def trace(self, seconds: float) -> m.Lines:
        end, rounds = perf_counter() + seconds, list[Counter[Place]]()
        while not rounds or (perf_counter() < end and len(rounds) < _MOST_ROUNDS):
            rounds.append(self._time_lines())
        times = {place: median(one[place] for one in rounds) for place in rounds[-1]}
        calls, compilations, allocated = self._count()
        lines = [
            m.Line(
                function=_name(code),
                place=clip(f"{code.co_filename.removeprefix(self._root)}:{number}", 200),
                source=clip(getline(code.co_filename, number).strip(), 200),
                time_ns=float(times[code, number]),
                calls=dict(calls.get((code, number), Counter()).most_common(8)),
            )
            for code, number in sorted(times, key=lambda place: -times[place])[: m.MAX_LINES]
        ]
        return m.Lines(lines=lines, compilations=compilations, allocated=allocated, versions=self._versions())

    def _versions(self) -> dict[str, str]:
        found = {"Python": python_version()}
        for name, module in list(sys.modules.items()):
            facts = vars(module) if type(module) is ModuleType and "." not in name else {}
            installed = "site-packages" in str(facts.get("__file__")) or "dist-packages" in str(facts.get("__file__"))
            if installed and isinstance(version := facts.get("__version__"), str) and version:
                found[clip(name, 200)] = clip(str(version), 200)
        return dict(list(found.items())[: m.MAX_LINES])

    def _is_own(self, code: CodeType) -> bool:
        return code.co_filename.startswith(self._root) and "site-packages" not in code.co_filename

    def _time_lines(self) -> Counter[Place]:
        """A line has the time of the libraries that it calls, and not that of the project's other functions."""
        times, places, since = Counter[Place](), list[Place](), 0

        def on_event(frame: FrameType, event: str, _: object) -> Any:
            nonlocal since
            if event == "call" and (frame.f_code.co_name in _INLINE or not self._is_own(frame.f_code)):
                return None
            if places:
                times[places[-1]] += perf_counter_ns() - since
            if event in ("line", "return") and places:
                places.pop()
            if event in ("line", "call"):
                places.append((frame.f_code, frame.f_lineno or 0))
            since = perf_counter_ns()
            return on_event

        def traced(run: Callable[[], object]) -> object:
            sys.settrace(on_event)
            try:
                return run()
            finally:
                sys.settrace(None)

        self._trial.watch(traced)
        return times

    def _count(self) -> tuple[dict[Place, Counter[str]], int, int]:
        calls: dict[Place, Counter[str]] = {}
        compilations = allocated = 0

        def on_event(frame: FrameType, event: str, called: Any) -> None:
            nonlocal compilations
            code, caller = frame.f_code, frame if event == "c_call" else frame.f_back
            if event == "call" and code.co_name in _COMPILING and any(part in code.co_filename for part in _COMPILERS):
                compilations += 1
            while caller and caller.f_code.co_name in _INLINE:
                caller = caller.f_back
            if event in ("call", "c_call") and caller and self._is_own(caller.f_code):
                name = _name(code) if event == "call" else clip(getattr(called, "__qualname__", "?"), 200)
                if not name.endswith(("_dispatcher", *_INLINE)):  # the first is NumPy's way into a function
                    calls.setdefault((caller.f_code, caller.f_lineno), Counter())[name] += 1

        def counted(run: Callable[[], object]) -> object:
            nonlocal allocated
            tracemalloc.start()
            sys.setprofile(on_event)
            try:
                return run()
            finally:
                sys.setprofile(None)
                allocated = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()

        self._trial.watch(counted)
        return calls, compilations, allocated

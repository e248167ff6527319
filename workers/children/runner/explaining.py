"""Gathers the evidence on two kernels whose verdict is in."""

import ctypes
import json
import math
import shutil
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from kernwatch.workers.backends.host import run_tool
from kernwatch.workers.backends.interface import Driver, Program, Step
from kernwatch.workers.children.runner.buffers import Buffers, Memo, steps
from kernwatch.workers.evidence import native
from kernwatch.workers.evidence.attribution import Attribution, attribute
from kernwatch.workers.evidence.code import ptx, sass, spirv
from kernwatch.workers.evidence.code.binary import Unreadable, plain_name
from kernwatch.workers.evidence.code.functions import Code
from kernwatch.workers.evidence.launches import paired_launches
from kernwatch.workers.evidence.profiles.counters import compare_counters, missing_counters
from kernwatch.workers.evidence.profiles.profile import Mapped, NoProfile, Profile
from kernwatch.workers.evidence.profiles.recording import NO_PROFILE, recording
from kernwatch.workers.evidence.wording import Change
from kernwatch.workers.wire.channel import EITHER_SIDE, Pulse
from kernwatch.workers.wire.evidence import Clue, Evidence, ExplainKernels
from kernwatch.workers.wire.messages import LocalMemory, Scalar

_SAMPLES = 4000
_SHORTEST_PERIOD_NS = 40_000
_BATCH_NS = 1e6
_LAUNCH_ROUNDS = 3


def _libraries(step: Step) -> list[Path]:
    return sorted(step.folder.rglob("*.so"))


def _locate(files: Sequence[Path], mapped: Mapped) -> Path | str | None:
    """A side's files are loaded as copies, which are known again by their code."""
    if "pocl/" in mapped.path and Path(mapped.path).is_file() and not mapped.path.startswith("/usr/"):
        return Path(mapped.path)
    if mapped.path.endswith("(deleted)"):
        loaded = ctypes.string_at(mapped.start, mapped.size)

        def likeness(path: Path) -> int:
            stored = np.fromfile(path, np.uint8, len(loaded), offset=min(mapped.offset, path.stat().st_size))
            return int((stored == np.frombuffer(loaded, np.uint8, stored.size)).sum())

        return max(files, key=likeness, default=None)
    name = Path(mapped.path).name
    return None if "python" in mapped.path or name.startswith(("timer-", "libffi", "[")) else name


def _integers(step: Step) -> list[int | None]:
    args = [
        arg for arg in step.launch.args if not isinstance(arg, LocalMemory) or step.launch.recipe.source[-3:] == ".cl"
    ]
    return [
        int(np.frombuffer(bytes.fromhex(arg.hex), arg.dtype)[0])
        if isinstance(arg, Scalar) and "int" in arg.dtype and arg.count == 1
        else None
        for arg in args
    ]


class Inquiry:
    def __init__(self, driver: Driver, request: ExplainKernels, memo: Memo, pulse: Pulse) -> None:
        self._driver, self._request, self._memo, self._pulse = driver, request, memo, pulse
        self._change = Change(*request.times_ns)
        self._steps = [[step for step in steps(side) if not step.launch.setup] for side in request.sides]
        self._more: list[Clue] = []
        self._unavailable: list[str] = []
        self._profiled = False

    def evidence(self) -> Evidence:
        launch_ns = self._time_launches()
        try:
            native_code = all(_libraries(step) for side in self._steps for step in side)
            found = self._on_processor() if native_code else self._by_listing(launch_ns)
        except Unreadable as error:
            found = Attribution(same_code=False)
            self._unavailable.append(f"the generated code ({error})")
        evidence = native.as_evidence(found, self._more, self._profiled, self._unavailable)
        sizes = None
        if self._driver.device.backend == "vulkan":
            from kernwatch.workers.backends.vulkan.dispatch import shader_in

            sizes = tuple([shader_in(step.folder).needs.group_size or [] for step in side] for side in self._steps)
        return evidence.model_copy(update={"launch_ns": launch_ns, "group_sizes": sizes})

    def _buffers(self) -> Buffers:
        buffers = Buffers(self._driver, self._request.sides, self._memo)
        buffers.allocate()
        return buffers

    def _time_launches(self) -> tuple[list[float], list[float]]:
        """Each by itself, in their order. On `c` they may share static data, and the profile tells them apart."""
        times: tuple[list[float], list[float]] = [], []
        if max(map(len, self._steps)) > 1 and self._driver.device.backend != "c":
            buffers = self._buffers()
            for index, side in enumerate(self._steps):
                programs = [self._driver.load([step], buffers.regions(index)) for step in side]
                rounds = []
                for _ in range(1 + _LAUNCH_ROUNDS * (3 if self._request.thorough else 1)):
                    self._pulse.beat(EITHER_SIDE)
                    buffers.reset(index)
                    rounds.append([program.run(1) for program in programs])
                times[index].extend(map(median, zip(*rounds[1:], strict=True)))
                for program in programs:
                    program.close()
        return times

    def _on_processor(self) -> Attribution:
        files = [[path for step in side for path in _libraries(step)] for side in self._steps]
        entries = [step.launch.recipe.entry for side in self._steps for step in side]
        buffers, profiles, hits = self._buffers(), [], []
        for index, side in enumerate(self._request.sides):
            with closing(self._driver.load(steps(side), buffers.regions(index))) as program:
                profiles.append(self._profile(program, buffers, index))
                hits.append(native.hits(profiles[-1], partial(_locate, files[index])))
        self._profiled = min(one.count for one in hits) >= native.FEWEST_SAMPLES
        if self._request.thorough:
            self._unavailable += [NO_PROFILE] * (not self._profiled) + missing_counters(profiles[0].counters)
            self._more += compare_counters(profiles[0].counters, profiles[1].counters, self._change, "launch")
        if not self._profiled:
            return self._launch_by_launch(([], []))
        before, after = native.sampled_code(hits, files, entries)
        found = attribute(before, after, self._change)
        if self._request.thorough:
            self._more += native.source_line(found, self._change)
        if not self._driver.runs_on_host_threads:
            self._more += native.threads(profiles[0], profiles[1], self._change)
        return found

    def _profile(self, program: Program, buffers: Buffers, index: int) -> Profile:
        request, launches = self._request, 0
        buffers.reset(index)
        if request.times_ns[index] < request.profile_s * 1e9 or self._driver.compiles_at_launch:
            program.run(1)  # which starts its threads
        batch = 1 if buffers.in_place else min(self._driver.max_batch, math.ceil(_BATCH_NS / request.times_ns[index]))
        threads = [int(task.name) for task in Path("/proc/self/task").iterdir()]
        if self._driver.runs_on_host_threads and len(threads) > 1:
            threads.remove(threading.get_native_id())
        period_ns = max(_SHORTEST_PERIOD_NS, int(max(request.profile_s * 1e9, request.times_ns[index]) / _SAMPLES))
        restores = bool(buffers.in_place) and not self._driver.runs_on_host_threads
        with recording(threads, period_ns, request.thorough) as profile:
            end = time.process_time() + request.profile_s, time.monotonic() + 5 * request.profile_s
            while not launches or (time.process_time() < end[0] and time.monotonic() < end[1]):
                self._pulse.beat(EITHER_SIDE)
                buffers.restore(index, 1)
                program.run(batch)
                launches += batch
        if restores:  # copying its inputs back is not the kernel's time
            profile.maps = {
                pid: [one for one in maps if "/libc." not in one.path] for pid, maps in profile.maps.items()
            }
        profile.counters = {name: count / launches for name, count in profile.counters.items()}
        return profile

    def _by_listing(self, launch_ns: tuple[list[float], list[float]]) -> Attribution:
        sampled = None
        if self._request.thorough and self._driver.device.backend == "cuda":
            try:
                sampled = self._under_nsight()
            except NoProfile as error:
                self._unavailable.append(f"Nsight Compute's figures ({error})")
        elif self._request.thorough:
            self._unavailable.append("a profile and counters (this device's driver gives none)")
        return self._launch_by_launch(launch_ns, sampled)

    def _launch_by_launch(
        self, launch_ns: tuple[list[float], list[float]], sampled: Sequence[Sequence[Code]] | None = None
    ) -> Attribution:
        whole = Attribution()
        for old, new in paired_launches(*([step.launch.recipe for step in side] for side in self._steps)):
            part = 1.0
            if all(launch_ns):
                fast, slow = self._change.fast_first(launch_ns[0][old], launch_ns[1][new])
                part = self._change.part(slow - fast)
            before, after = (
                sampled[side][index] if sampled else self._listing(self._steps[side][index])
                for side, index in enumerate((old, new))
            )
            found = attribute(before, after, self._change)
            whole.clues += [one.model_copy(update={"weight": one.weight * part}) for one in found.clues]
            whole.same_code &= found.same_code or part < 0.2
            if found.leading and found.leading[0] * part > (whole.leading[0] if whole.leading else 0.1):
                whole.leading = found.leading[0] * part, *found.leading[1:]
        return whole

    def _listing(self, step: Step) -> Code:
        backend, entry = self._driver.device.backend, step.launch.recipe.entry
        if files := _libraries(step):
            return native.all_code(files, entry)
        if backend == "vulkan":
            from kernwatch.workers.backends.vulkan.arguments import push_constants
            from kernwatch.workers.backends.vulkan.dispatch import shader_in

            addresses = {getattr(arg, "buffer", ""): 0 for arg in step.launch.args}
            pushed = push_constants(step.launch, shader_in(step.folder).needs, addresses)
            code, entry = spirv.from_listing(_tool("spirv-dis", "--raw-id", step.folder / "module.spv"), pushed), "main"
        elif backend == "cuda":
            entry = json.loads((step.folder / "names.json").read_text())[entry]
            if text := (step.folder / "module.ptx").read_text():
                code = ptx.from_listing(text, entry, _integers(step))
            else:
                code = sass.from_listing(_tool("nvdisasm", "--print-code", step.folder / "module.cubin"))
        else:
            code = ptx.from_listing(self._driver.listing(step.folder), entry, _integers(step))
        if entry not in code.functions:
            raise Unreadable("this device's driver does not give it")
        code.guess_shares(entry)
        return _demangled(code)

    def _under_nsight(self) -> list[list[Code]] | None:
        from kernwatch.workers.evidence.profiles import nsight

        scratch = self._driver.scratch
        (scratch / "device.json").write_text(self._driver.device.model_dump_json())
        (scratch / "sides.json").write_text(self._request.model_dump_json())
        start = Path(__file__).parents[1] / "start.py"
        argv: list[str | Path] = [sys.executable, start, "kernwatch.workers.children.runner.once", scratch]
        self._memo.images = {}
        launches = nsight.profile_launches(argv, scratch / "profile.ncu-rep")
        count = len(self._steps[0])
        if len(launches) != count + len(self._steps[1]):
            raise NoProfile("it did not see every launch")
        sides = launches[:count], launches[count:]
        for side, own in zip(sides, self._steps, strict=True):
            for (_, code), step in zip(side, own, strict=True):
                (function,) = code.functions.values()
                function.name = step.launch.recipe.entry
                code.functions = {function.name: function}
        for old, new in paired_launches(*([step.launch.recipe for step in side] for side in self._steps)):
            name = self._steps[1][new].launch.recipe.entry
            self._more += nsight.compare_figures(sides[0][old][0], sides[1][new][0], self._change, name)
        self._profiled = all(code.samples >= native.FEWEST_SAMPLES for _, code in launches)
        return [[code for _, code in side] for side in sides] if self._profiled else None


def _tool(name: str, *arguments: str | Path) -> str:
    if not shutil.which(name):
        raise Unreadable(f"{name} is not installed")
    return run_tool([name, *arguments])


def _demangled(code: Code) -> Code:
    if (mangled := [name for name in code.functions if name.startswith("_Z")]) and shutil.which("c++filt"):
        names = dict(zip(mangled, map(plain_name, run_tool(["c++filt", *mangled]).splitlines()), strict=True))
        for function in code.functions.values():
            function.name = names.get(function.name, function.name)
            for one in function.instructions:
                one.callee = one.callee and names.get(one.callee, one.callee)
            for region in function.regions:
                vars(region).pop("callees", None)
        code.functions = {function.name: function for function in code.functions.values()}
    return code

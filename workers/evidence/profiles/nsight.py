"""Nsight Compute's figures for NVIDIA kernels, and its samples of their machine code."""

import csv
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from kernwatch.workers.evidence.code import sass
from kernwatch.workers.evidence.code.functions import Code, Function
from kernwatch.workers.evidence.profiles.profile import NoProfile
from kernwatch.workers.evidence.wording import Change, clue, number
from kernwatch.workers.wire.evidence import Clue

_INSTRUCTIONS = "smsp__inst_executed.sum"
_LANES = "smsp__thread_inst_executed_per_inst_executed.ratio"
_OCCUPANCY = "sm__warps_active.avg.pct_of_peak_sustained_active"
_CONFLICTS = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"
_BYTES = "bytes"
_SECTOR_BYTES = 32
_SECTORS = {kind: f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum" for kind, op in (("load", "ld"), ("store", "st"))}
_REQUESTS = {kind: name.replace("sectors", "requests") for kind, name in _SECTORS.items()}
_METRICS = _INSTRUCTIONS, _LANES, _OCCUPANCY, _CONFLICTS, *_SECTORS.values(), *_REQUESTS.values()
_NOTABLE_RATE = 100  # bytes a nanosecond
_LIMIT_S = 60

Figures = Mapping[str, float]


def _ncu(*arguments: str | Path) -> str:
    if not (program := shutil.which("ncu") or shutil.which("/usr/local/cuda/bin/ncu")):
        raise NoProfile("`ncu` is not installed")
    try:
        done = subprocess.run([program, *arguments], capture_output=True, text=True, errors="replace", timeout=_LIMIT_S)
    except subprocess.TimeoutExpired:
        raise NoProfile(f"it did not finish within {_LIMIT_S} s") from None
    if done.returncode:
        denied = "ERR_NVGPUCTRPERM" in done.stdout
        raise NoProfile(
            "only root may read this GPU's counters" if denied else f"it ended with status {done.returncode}"
        )
    return done.stdout


def profile_launches(argv: Sequence[str | Path], report: Path) -> list[tuple[Figures, Code]]:
    """For each kernel that the command launches. The GPU's clocks and caches are left as they are."""
    untouched = "--clock-control", "none", "--cache-control", "none"
    wanted = "--section", "SourceCounters", "--metrics", ",".join(_METRICS)
    _ncu(*untouched, *wanted, "--force-overwrite", "--export", report, *argv)
    pages = "--import", report, "--csv", "--print-units", "base", "--page"
    return list(zip(read_figures(_ncu(*pages, "raw")), read_code(_ncu(*pages, "source")), strict=False))


def read_figures(text: str) -> list[Figures]:
    rows = (row for row in csv.DictReader(text.splitlines()) if row["ID"])
    return [
        {name: float(value) for name in _METRICS if (value := row.get(name, "").replace(",", ""))[:1].isdigit()}
        for row in rows
    ]


def read_code(text: str) -> list[Code]:
    found: list[Code] = []
    function, columns = Function("", []), list[str]()
    for row in filter(None, csv.reader(text.splitlines())):
        if row[0] == "Kernel Name":
            function = Function(row[1], [])
            found.append(Code({function.name: function}))
        elif row[0] == "Address":
            columns = row
        elif found and row[0].startswith("0x"):
            cells = dict(zip(columns, row, strict=False))
            one = sass.read(int(row[0], 16), cells["Source"], {})
            one.share = float(cells["# Samples"].replace(",", ""))
            function.instructions.append(one)
            found[-1].samples += int(one.share)
    for code in found:
        code.scale_shares()
    return found


def compare_figures(before: Figures, after: Figures, change: Change, name: str) -> Iterator[Clue]:
    def grown(values: Sequence[float], inverse: bool = False) -> float:
        """How much of the change it would be, if the time went with it."""
        fast, slow = change.fast_first(*(values[::-1] if inverse else values))
        return change.part(change.fast_ns * (slow / fast - 1)) if fast and slow > 1.2 * fast else 0

    def said(kind: str, weight: float, text: str, values: Sequence[float]) -> Iterator[Clue]:
        if weight:
            yield clue(kind, weight, name, text.format(*(number(value, "0") for value in values)))

    both = {metric: (before[metric], after[metric]) for metric in before.keys() & after.keys()}
    # The counters of the memory itself would include other processes' traffic, and the profiler's own.
    touched = [_SECTOR_BYTES * sum(side.get(metric, 0) for metric in _SECTORS.values()) for side in (before, after)]
    both[_BYTES] = touched[0], touched[1]
    for kind in _SECTORS:
        if min(requests := both.get(_REQUESTS[kind], (0, 0))) and (sectors := both.get(_SECTORS[kind])):
            each = [count / asked for count, asked in zip(sectors, requests, strict=True)]
            text = f"a warp's {kind} touches {{1}} sectors of memory ({{0}} before)"
            yield from said("coalescing", 0.9 * min(grown(each), grown(sectors)), text, each)
    if (conflicts := both.get(_CONFLICTS)) and (executed := both.get(_INSTRUCTIONS)):
        stalled = [count + min(executed) / 4 for count in conflicts]
        text = "it has {1} bank conflicts in shared memory ({0} before)"
        yield from said("bank conflicts", 0.9 * grown(stalled), text, conflicts)
    for metric, kind, strength, inverse, text in (
        (_LANES, "divergence", 0.88, True, "on average {1} of a warp's threads are active ({0} before)"),
        (_OCCUPANCY, "occupancy", 0.5, True, "its achieved occupancy is {1}% ({0}% before)"),
        (_INSTRUCTIONS, "instructions", 0.4, False, "its warps execute {1} instructions ({0} before)"),
        (_BYTES, "memory", 0.45, False, "its loads and stores touch {1} bytes of global memory ({0} before)"),
    ):
        if (values := both.get(metric)) and (metric != _BYTES or max(values) > _NOTABLE_RATE * change.slow_ns):
            yield from said(kind, strength * grown(values, inverse), text, values)

"""A whole report on this host, with no service: what `kernwatch run` and `kernwatch compare` do."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import Commit, Device, Gap, Report, Result, clip
from kernwatch.reports.outcome import NO_ANCESTOR
from kernwatch.reports.unmatched import MAX_NAMES, Unmatched
from kernwatch.workers.checkouts import git
from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.checkouts.lending import lend
from kernwatch.workers.devices.ceilings import with_ceilings
from kernwatch.workers.devices.discovery import discover
from kernwatch.workers.pipeline.measure import Progress, measure
from kernwatch.workers.task import (
    BENCH_FILE,
    Folders,
    Options,
    SuiteOptions,
    find_benchmarks,
    names_device,
    select_benchmarks,
)


class BadCall(Exception):
    pass


@dataclass(frozen=True)
class Request:
    options: Options
    backends: Sequence[Backend] = ()
    devices: Sequence[str] = ()
    """Parts of device names, or glob patterns."""
    on_event: Callable[[Result | Gap | Progress], None] = lambda event: None


def run(path: Path, request: Request) -> Report:
    """Every variant against the baseline variant, for each benchmark under `path`."""
    path = _existing_folder(path)
    root, folders = path, []
    with suppress(git.GitError):
        root = git.top_level(path)
        folders = find_benchmarks(name for name in git.files(root, None) if (root / name).is_relative_to(path))
    if request.options.suite:
        folders = [Folders(head=str(path.relative_to(root)))]
    # Outside a repository, or in a folder that it ignores.
    folders = folders or find_benchmarks(str(file.relative_to(root)) for file in _bench_files(path))
    if not folders:
        raise BadCall(f"there is no {BENCH_FILE} under {path}; `kernwatch init` writes one")
    head = Checkout(root, name=root.name)
    folders, names = _selected(folders, head, head, request)
    return _measure_all(folders, head, None, request, names)


def compare(base_ref: str, head_ref: str | None, path: Path | None, bench_from: str | None, request: Request) -> Report:
    """Two commits of the repository around the current directory. Without `head_ref`, head is the working tree."""
    try:
        root = git.top_level(Path.cwd())
        base, head, notes = _commits(root, base_ref, head_ref)
        lender = git.resolve(root, bench_from) if bench_from else None
        under = _inside(root, path)

        def benchmark_files(commit: Commit) -> list[str]:
            return [name for name in git.files(root, commit.sha) if PurePosixPath(name).is_relative_to(under)]

        def read(side: str, name: str) -> bytes:
            return git.read(root, (head if side == "head" else base).sha, name)

        if request.options.suite:
            folders = [_suite_folders(request.options.suite, root, path, lent=bool(lender))]
        else:
            folders = find_benchmarks(benchmark_files(lender or head), benchmark_files(lender or base), read)
        if not folders:
            raise BadCall(f"neither commit has a {BENCH_FILE} under {root / under}; `kernwatch init` writes one")

        with tempfile.TemporaryDirectory(prefix="kernwatch-", ignore_cleanup_errors=True) as scratch:

            def checkout(commit: Commit, name: str) -> Checkout:
                if commit.sha is None and lender is None:
                    return Checkout(root, files=tuple(git.files(root, None)), name=root.name)
                git.export(root, commit.sha, target := Path(scratch, name).resolve())
                key = commit.sha and f"{commit.sha}{lender.sha if lender else ''}"
                return Checkout(target, key, python_path=_python_path(root, target), name=root.name, working_tree=root)

            old, new = checkout(base, "base"), checkout(head, "head")
            lent = checkout(lender, "lent") if lender else None
            folders, names = _selected(folders, lent or new, lent or old, request)
            gaps = [Gap(reason=clip(text)) for one in folders if lent for text in lend(lent, (old, new), one.path)]
            report = _measure_all(folders, new, old, request, names)
    except git.GitError as error:
        raise BadCall(str(error)) from None
    return report.model_copy(update={"head": head, "base": base, "gaps": gaps + report.gaps, "notes": notes})


def _suite_folders(suite: SuiteOptions, root: Path, path: Path | None, lent: bool) -> Folders:
    """Its commands run where they were typed, in each commit."""
    if lent:
        raise BadCall("--bench-from lends a bench.py, and --suite uses none")
    venvs = "|".join(re.escape(str(file.parent)) for file in root.glob("*/pyvenv.cfg"))
    for command in filter(None, (suite.command, suite.build, suite.check)):
        if re.search(rf"{re.escape(str(root))}(?![\w.-])", re.sub(venvs, "", command)):
            raise BadCall(f"{command!r} names the working tree, which would serve both commits; use relative paths")
    folder = str(_inside(root, path or Path()))
    return Folders(head=folder, base=folder)


def _commits(root: Path, base_ref: str, head_ref: str | None) -> tuple[Commit, Commit, list[str]]:
    """Base, head, and what to know about them."""
    branch, dots, topic = base_ref.partition("...")
    from_fork = dots and not base_ref.startswith(":/")  # which searches the commits' messages
    if from_fork and topic and head_ref:
        raise BadCall(f"{base_ref} names head already, so leave out {head_ref}")
    head_ref = head_ref or (topic if from_fork else None)
    base = git.merge_base(root, branch or "HEAD", head_ref or "HEAD") if from_fork else git.resolve(root, base_ref)
    head = git.resolve(root, head_ref) if head_ref else Commit(sha=None, subject="working tree")
    if not git.lacks(root, head.sha, base.sha or ""):
        return base, head, []
    advice = f"To compare with their merge base, give {base_ref}...{head_ref or ''} (with three dots)."
    return base, head, [clip(f"{NO_ANCESTOR} {advice}")]


def _selected(
    folders: list[Folders], head: Checkout, base: Checkout, request: Request
) -> tuple[list[Folders], list[str]]:
    def read(side: str, name: str) -> bytes:
        return git.read((head if side == "head" else base).root, None, name)

    return select_benchmarks(folders, request.options, read, head.name)


def _python_path(root: Path, copy: Path) -> tuple[str, ...]:
    """Or each commit's generator would import the working tree's package."""
    inside = [path for entry in sys.path if entry and (path := Path(entry).resolve()).is_relative_to(root)]
    return tuple(str(twin) for path in inside if (twin := copy / path.relative_to(root)).is_dir())


def _existing_folder(path: Path) -> Path:
    if not path.exists():
        raise BadCall(f"{path} does not exist")
    return path.resolve() if path.is_dir() else path.resolve().parent


def _inside(root: Path, path: Path | None) -> Path:
    """`path` need not exist in the working tree: it may be in the commits alone."""
    full = root if path is None else path.resolve()
    if not full.is_relative_to(root):
        raise BadCall(f"{path} is outside the repository at {root}")
    return (full.parent if full.name == BENCH_FILE else full).relative_to(root)


def _bench_files(path: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = [
            name for name in subfolders if not name.startswith(".") and not Path(folder, name, "pyvenv.cfg").exists()
        ]
        if BENCH_FILE in names:
            yield Path(folder, BENCH_FILE)


def _devices(request: Request) -> tuple[list[Device], list[Gap]]:
    found = discover(request.backends or (["command"] if request.options.suite else []))
    models: dict[tuple[Backend, str], Device] = {}
    for device in found.devices:
        if not request.devices or any(names_device(pattern, device.name) for pattern in request.devices):
            models.setdefault((device.backend, device.name), device)
    if found.devices and not models:
        names = "; ".join(device.name for device in found.devices)
        raise BadCall(f"no device's name contains {' or '.join(map(repr, request.devices))}; there are: {names}")
    gaps = [Gap(backend=one.backend, reason=f"{one.reason}. To fix it: {one.fix}") for one in found.unavailable]
    return list(models.values()), gaps


def _measure_all(
    folders: list[Folders], head: Checkout, base: Checkout | None, request: Request, names: Sequence[str] = ()
) -> Report:
    """names: of the benchmarks that there are, for a filter that matches none."""
    devices, missing = _devices(request)
    if (python := request.options.python) and "/" in python:  # as it was typed, and not from the repository's root
        options = request.options.model_copy(update={"python": os.path.abspath(os.path.expanduser(python))})  # noqa: PTH100, PTH111
        request = replace(request, options=options)
    results: list[Result] = []
    gaps: list[Gap] = []
    owners: dict[str, Folders] = {}
    unmatched = [Unmatched(stage="benchmark", names=list(names[: MAX_NAMES + 1]))] if names else []

    def collect(one: Folders) -> None:
        events = measure(one, head, base, devices, request.options, share=1 / len(folders), ceilings=with_ceilings)
        with closing(events):
            for event in events:
                if isinstance(event, Result):
                    owner = owners.setdefault(event.benchmark, one)
                    if owner != one and owner.head and one.head:
                        raise BadCall(
                            f"{owner.path} and {one.path} are both named {event.benchmark!r}; give one a name="
                        )
                    results.append(event)
                elif isinstance(event, Gap) and not any(gap.error and gap.reason == event.reason for gap in gaps):
                    gaps.append(event)
                elif isinstance(event, Progress) and event.unmatched:
                    unmatched.append(event.unmatched)
                request.on_event(event)

    partial = False
    try:
        for one in folders if devices else ():
            collect(one)
    except KeyboardInterrupt:
        partial = True
    except OSError as error:  # such as no room for a folder. What was measured is kept
        gaps.append(Gap(reason=clip(str(error)), host=True))
    used = {(result.backend, result.device) for result in results}
    rated = {(result.backend, result.device) for result in results if result.gb_per_s or result.gflop_per_s}
    measured = [with_ceilings(d) if (d.backend, d.name) in rated else d for d in devices if (d.backend, d.name) in used]
    if not request.backends and devices:
        missing = [gap for gap in missing if any(_mentions(head.root / one.path, gap.backend) for one in folders)]
    if devices and not results and not gaps and not partial:
        gaps.append(Gap(reason=request.options.why_nothing(unmatched)))
    return Report(results=results, devices=measured, gaps=gaps + missing, partial=partial)


def _mentions(folder: Path, backend: Backend | None) -> bool:
    """A backend that no benchmark uses is not missed. Beside a Python call, "cuda" is more often torch's device."""
    file = folder / BENCH_FILE
    source = file.read_bytes() if file.is_file() else b""
    before = r"kernel\([^)]*" if b"Call(" in source else ""
    return bool(re.search(f"{before}['\"]{backend}['\"]".encode(), source))

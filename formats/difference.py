"""Two result files of another tool, compared entry by entry."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from kernwatch.formats.entries import BadFile, Entry, ImportOptions, Skipped
from kernwatch.formats.readers import FORMATS
from kernwatch.formats.reading import read_entries
from kernwatch.formats.units import TIME
from kernwatch.reports.models import MAX_SAMPLES, Commit, Report, Result, Status, clip, label
from kernwatch.reports.unpaired import UNPAIRED, judge

MAX_ENTRIES = 1_000_000


@dataclass(frozen=True)
class Run:
    """What one file says."""

    name: str
    entries: dict[Hashable, Entry]
    skipped: dict[str, Skipped]
    notes: list[str]

    def side(self, key: Hashable, name: str) -> Entry | Skipped | None:
        """A repetition in error spoils the others. A row without a value does not."""
        skipped = self.skipped.get(name)
        return skipped if skipped and skipped.in_error else self.entries.get(key) or skipped


def read_run(path: Path, name: str, format_name: str | None, options: ImportOptions) -> Run:
    """Without a format, it is the one that can read the file."""
    options = options.model_copy(update={"commit": "unknown"})
    if format_name:
        return _read(path, name, format_name, options)
    reasons = {}
    for candidate in FORMATS:
        try:
            return _read(path, name, candidate, options)
        except BadFile as error:
            reasons[candidate] = str(error)
    if name.lower().endswith((".csv", ".tsv")):
        raise BadFile(reasons["csv"])
    if reasons["google-benchmark"] == reasons["bencher"]:  # it is not JSON at all
        raise BadFile(f"{reasons['bencher']}. If it is no JSON file, give --format")
    raise BadFile(f"it cannot be read as {', '.join(FORMATS)}; give --format to be told why")


def _read(path: Path, name: str, format_name: str, options: ImportOptions) -> Run:
    series: dict[tuple[Any, ...], list[Entry]] = defaultdict(list)
    skipped = {}
    for count, entry in enumerate(read_entries(path, format_name, options)):
        if count == MAX_ENTRIES:
            raise BadFile(f"it has more than {MAX_ENTRIES:,} entries; import it into a project instead")
        if isinstance(entry, Skipped):
            skipped[entry.benchmark] = entry
        else:
            values = frozenset(entry.case.items()), frozenset(entry.variant.items())
            series[entry.device, entry.benchmark, *values, entry.backend, entry.cache, entry.metric].append(entry)
    # Runs on two machines are still to be compared, unless a file tells devices apart itself.
    several = len({key[0] for key in series}) > 1
    entries: dict[Hashable, Entry] = {key if several else key[1:]: _latest(found) for key, found in series.items()}
    history = any(len({entry.commit for entry in found}) > 1 for found in series.values())
    return Run(name, entries, skipped, [f"{name} holds several commits; each entry's latest is used."] * history)


def _latest(entries: list[Entry]) -> Entry:
    """With the samples of all its runs at that commit."""
    last = max(reversed(entries), key=lambda entry: entry.timestamp or 0)
    samples = [value for one in entries if one.commit == last.commit for value in one.samples or [one.value]]
    return replace(last, value=median(samples), samples=samples[-MAX_SAMPLES:])


def compare_runs(old: Run, new: Run, threshold: float) -> Report:
    results, told = [], set()
    for key, entry in (new.entries | {key: one for key, one in old.entries.items() if key not in new.entries}).items():
        told.add(name := f"{entry.benchmark} {label(entry.case)}".strip())
        results.append(_result(entry, old.side(key, name), new.side(key, name), threshold))
    for name in (name for name in new.skipped | old.skipped if name not in told):
        results.append(
            _result(Entry("", name, 0, TIME, metric="time"), old.skipped.get(name), new.skipped.get(name), threshold)
        )
    return Report(
        base=Commit(sha=None, subject=clip(old.name)),
        head=Commit(sha=None, subject=clip(new.name)),
        results=results,
        paired=False,
        notes=[UNPAIRED, *map(clip, dict.fromkeys(old.notes + new.notes))],
    )


def _status(side: Entry | Skipped | None) -> tuple[Status | None, str | None]:
    if isinstance(side, Skipped):
        return "crashed" if side.in_error else "unsupported", side.reason
    return "ok" if side else None, None


def _result(entry: Entry, base: Entry | Skipped | None, head: Entry | Skipped | None, threshold: float) -> Result:
    figures: dict[str, Any] = {"verdict": "removed" if head is None else "added" if base is None else None, "notes": []}
    for prefix, side in ("base_", base), ("", head):
        figures[f"{prefix}status"], figures[f"{prefix}message"] = _status(side)
        if isinstance(side, Entry) and side.unit == TIME and min(side.samples) > 0:
            figures[f"{prefix}time_ns"], figures[f"{prefix}samples_ns"] = side.value, list(side.samples)
    if isinstance(head, Entry) and head.unit != TIME:
        before = f", from {base.value:.4g} {base.unit}" if isinstance(base, Entry) else ""
        inverse = ". Higher is better, so the change is that of its inverse" * head.higher_is_better
        figures["notes"].append(f"{head.value:.4g} {head.unit}{before}{inverse}")
    if isinstance(base, Entry) and isinstance(head, Entry):
        figures |= _comparison(base, head, threshold)
        if base.device != head.device:
            figures["notes"].append(f"the old run was on {base.device or 'a device with no name'}")
    return Result(
        benchmark=entry.benchmark,
        case=dict(entry.case) | ({} if entry.metric == "time" else {"metric": entry.metric}),
        variant=dict(entry.variant),
        backend=entry.backend,
        device=entry.device,
        cache=entry.cache,
        threshold=threshold,
        verified=False,
        **figures,
    )


def _comparison(base: Entry, head: Entry, threshold: float) -> dict[str, Any]:
    if (base.unit, base.better, base.workload) != (head.unit, head.better, head.workload):
        return {"verdict": "workload_changed"}
    if min(*base.samples, *head.samples) <= 0:  # no ratio can be taken
        return {"verdict": "same" if base.value == head.value else "inconclusive"}
    power = -1 if head.higher_is_better else 1
    old, new = ([sample**power for sample in side.samples] for side in (base, head))
    return judge(old, new, threshold)._asdict()

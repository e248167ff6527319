"""Which variant wins on each device, and what each axis does, from comparisons with the baseline variant."""

import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import geometric_mean

from kernwatch.dashboard.views.comparison import device_label
from kernwatch.reports.models import Ceilings, Report, Result, Value, Winner, label

_DEFAULT_THRESHOLD = 0.01


@dataclass(frozen=True)
class Cell:
    result: Result
    baseline: bool
    rank: str
    """`fastest`, `tied` where the variant cannot be told from the fastest, or empty."""


@dataclass(frozen=True)
class Matrix:
    """One case: a row for each variant, a column for each device."""

    case: str
    rows: list[tuple[dict[str, Value], dict[str, Cell]]]
    winners: dict[str, Result]

    def any_cell(self, device: str) -> Cell | None:
        return next((cells[device] for _, cells in self.rows if device in cells), None)


@dataclass(frozen=True)
class Effect:
    """Changing one axis and nothing else, over every case and every setting of the other axes."""

    verdict: str
    """`slower`, `faster`, `same`, `inconclusive`, or `mixed` where it helps some pairs and hurts others."""
    change: float
    low: float
    high: float
    pairs: int
    agreeing: int


@dataclass(frozen=True)
class Choice:
    axis: str
    old: str
    new: str
    effects: dict[str, Effect]


@dataclass(frozen=True)
class Variants:
    benchmark: str
    devices: dict[str, Result]
    """Each column's label, and a result that gives its backend and name."""
    ceilings: dict[str, Ceilings]
    choices: list[Choice]
    matrices: list[Matrix]
    searches: list[Winner]


@dataclass(frozen=True)
class _Ratio:
    """A variant's time over the baseline variant's."""

    result: Result
    value: float
    low: float
    high: float


def _is_baseline(result: Result) -> bool:
    return result.status == "ok" and result.verdict is None and result.base_variant in (None, result.variant)


def _ratios(results: list[Result]) -> list[_Ratio]:
    """Of one case on one device."""
    ratios = []
    for result in results:
        if result.status == "ok" and result.change is not None:
            low, high = result.interval or (result.change, result.change)
            ratios.append(_Ratio(result, 1 + result.change, max(1 + low, math.ulp(1)), 1 + high))
    # Without comparisons, as when the baseline variant failed, nothing is known about any pair.
    baselines = [_Ratio(result, 1, 1, 1) for result in results if _is_baseline(result)]
    return baselines + ratios if len(baselines) == 1 else ratios


def _contrast(old: _Ratio, new: _Ratio) -> tuple[float, str]:
    """The change from one variant to another, and its verdict.

    Two variants that were each paired with the baseline get the widest interval that their own two allow.
    """
    change = new.value / old.value - 1
    if _is_baseline(old.result):
        return change, new.result.verdict or "inconclusive"
    threshold = new.result.threshold or old.result.threshold or _DEFAULT_THRESHOLD
    low, high = new.low / old.high - 1, new.high / old.low - 1
    if (
        abs(change) > threshold
        and (low > 0 or high < 0)
        and {old.result.verdict, new.result.verdict} & {"slower", "faster"}
    ):
        return change, "slower" if change > 0 else "faster"
    return change, "same" if -threshold <= low and high <= threshold else "inconclusive"


def _effect(contrasts: list[tuple[float, str]]) -> Effect:
    changes, verdicts = [change for change, _ in contrasts], [verdict for _, verdict in contrasts]
    if "slower" in verdicts and "faster" in verdicts:
        verdict = "mixed"
    else:
        verdict = next((name for name in ("slower", "faster", "inconclusive") if name in verdicts), "same")
    typical = geometric_mean([1 + change for change in changes]) - 1
    return Effect(verdict, typical, min(changes), max(changes), len(changes), verdicts.count(verdict))


def _choices(ratios: dict[tuple[str, str], list[_Ratio]]) -> list[Choice]:
    """Each value of an axis against its first, which is the baseline variant's."""
    first: dict[str, Value] = {}
    contrasts: dict[tuple[str, str], dict[str, list[tuple[float, str]]]] = defaultdict(lambda: defaultdict(list))
    for (_, device), group in ratios.items():
        by_variant = {label(ratio.result.variant): ratio for ratio in group}
        for ratio in group:
            for axis, value in ratio.result.variant.items():
                old = by_variant.get(label({**ratio.result.variant, axis: first.setdefault(axis, value)}))
                if old and old is not ratio:
                    contrasts[axis, str(value)][device].append(_contrast(old, ratio))
    return [
        Choice(axis, str(first[axis]), value, {device: _effect(pairs) for device, pairs in devices.items()})
        for (axis, value), devices in sorted(contrasts.items(), key=lambda item: list(first).index(item[0][0]))
    ]


def _ranks(ratios: list[_Ratio]) -> dict[str, str]:
    """A variant is `fastest` only when it beats every other; else it is `tied` with those that it does not beat."""
    if not ratios:
        return {}
    best = min(ratios, key=lambda ratio: ratio.value)
    level = [ratio for ratio in ratios if ratio is best or _contrast(ratio, best)[1] != "faster"]
    if len(level) == len(ratios):
        return {}
    return {label(ratio.result.variant): "tied" if len(level) > 1 else "fastest" for ratio in level}


def arrange_variants(report: Report, benchmark: str) -> Variants:
    """The report must have no base commit, so that its changes are against the baseline variant."""
    groups: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in report.results:
        if result.benchmark == benchmark:
            case = label(result.case) + (" · cold cache" if result.cache == "cold" else "")
            groups[case, device_label(result)].append(result)
    ratios = {key: _ratios(results) for key, results in groups.items()}

    cells: dict[str, dict[str, dict[str, Cell]]] = defaultdict(lambda: defaultdict(dict))
    winners: dict[str, dict[str, Result]] = defaultdict(dict)
    for (case, device), results in groups.items():
        ranks = _ranks(ratios[case, device])
        baseline = next((ratio.result for ratio in ratios[case, device] if _is_baseline(ratio.result)), None)
        for result in sorted(results, key=lambda result: result is not baseline):
            variant = label(result.variant)
            cells[case][variant][device] = Cell(result, result is baseline, ranks.get(variant, ""))
        if ratios[case, device]:
            winners[case][device] = min(ratios[case, device], key=lambda ratio: ratio.value).result

    return Variants(
        benchmark,
        devices=dict(sorted({device: results[0] for (_, device), results in groups.items()}.items())),
        ceilings={f"{device.backend} · {device.name}": device.ceilings for device in report.devices if device.ceilings},
        # A search reports too few of its variants for that, and has its own account of the axes.
        choices=_choices({key: some for key, some in ratios.items() if not any(one.tuned for one in groups[key])}),
        searches=[winner for winner in report.winners if winner.benchmark == benchmark],
        matrices=[
            Matrix(case, [(next(iter(row.values())).result.variant, row) for row in rows.values()], winners[case])
            for case, rows in cells.items()
        ],
    )

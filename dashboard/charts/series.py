"""A series across commits, with its band, its alerts and marks, and other series laid over it."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from kernwatch.dashboard.charts import Figure, plain
from kernwatch.dashboard.charts.samples import time_unit
from kernwatch.dashboard.views.marks import mark, short_commit
from kernwatch.reports.models import FAILURES
from kernwatch.reports.steps import hop_size
from kernwatch.service.history.alerts.views import AlertView
from kernwatch.service.history.series.views import Point

MAX_OVERLAYS = 5

_MAX_MARKERS = 120
_MAX_LABELS = 12
_HOVER_LENGTH = 72
_LABEL_LENGTH = 12
_DASHES = ["dash", "dot", "dashdot", "longdash", "longdashdot"]
_SYMBOLS = ["square", "diamond", "cross", "star", "hexagon"]


def _numbers(column: "pd.Series[float]") -> list[float]:
    """To six digits, which halves a long series' page."""
    largest = column.abs().max()
    digits = 5 - int(np.log10(largest)) if largest > 0 else 0
    return column.round(digits).tolist()


def _hover_texts(commits: list[str], points: Sequence[Point]) -> list[str]:
    """Escaped in one go, which for a long series is several times quicker. No stored text holds a NUL."""
    texts = (f"{commit} {point.subject}" for commit, point in zip(commits, points, strict=True))
    joined = "\0".join([text if len(text) <= _HOVER_LENGTH else f"{text[: _HOVER_LENGTH - 1]}…" for text in texts])
    return plain(joined, len(joined)).split("\0")


def _shared_length(names: list[str]) -> int:
    """Of the start that they all have."""
    first, last = min(names), max(names)
    return next((at for at, letter in enumerate(first) if letter != last[at]), len(first))


def _labels(commits: list[str]) -> list[str]:
    """Short enough for the axis. Long names lose what they all have in common, and then their middle."""
    long = [name for name in commits if len(name) > _LABEL_LENGTH]
    if not long:
        return commits
    # As much of it stays as there is room for, so that a date or a number is not cut down to its last digit.
    spare = max(map(len, long)) - _LABEL_LENGTH + 1
    end = min(_shared_length([name[::-1] for name in long]), spare) if len(long) > 1 else 0
    start = min(_shared_length(long), spare - end)

    def shorten(name: str) -> str:
        rest = "…" * bool(start) + name[start : len(name) - end] + "…" * bool(end)
        return rest if len(rest) <= _LABEL_LENGTH + 1 else f"{rest[:4]}…{rest[5 - _LABEL_LENGTH :]}"

    return [name if len(name) <= _LABEL_LENGTH else shorten(name) for name in commits]


def _ticks(commits: list[str], count: int) -> dict[str, Any]:
    """Each in the middle of an equal share of the commits, since a label at the very edge would be dropped."""
    places = sorted({int((share + 0.5) * len(commits) / count) for share in range(count)})
    return {"tickvals": places, "ticktext": [plain(commits[place]) for place in places]}


def _rule(place: float, colour: str, dash: str) -> dict[str, Any]:
    line = {"color": colour, "width": 1, "dash": dash}
    return {"type": "line", "x0": place, "x1": place, "yref": "paper", "y0": 0, "y1": 1, "layer": "below", "line": line}


def _events(name: str, tone: str, symbol: str, texts: Mapping[int, str], y: Sequence[float] | None = None) -> Figure:
    """Markers on the line or, without `y`, in a strip along the top."""
    return {
        "name": name,
        "mode": "markers",
        "x": list(texts),
        "y": y or [0.97] * len(texts),
        "yaxis": "y" if y else "y2",
        "hovertext": list(texts.values()),
        "hovertemplate": "%{hovertext}<extra></extra>",
        "marker": {"color": f"--{tone}", "symbol": symbol, "size": 13 if y else 9},
        "cliponaxis": False,
    }


def _alert_marks(
    alerts: Sequence[AlertView], places: Mapping[str, int], levels: list[float]
) -> tuple[list[Figure], list[Figure]]:
    """Traces and annotations."""
    traces, labels = [], []
    for verdict, symbol in (("slower", "triangle-up"), ("faster", "triangle-down")):
        found = {places[each.commit]: each for each in alerts if each.verdict == verdict and each.commit in places}
        texts = {at: f"{verdict}: {alert.size}, {alert.state}" for at, alert in found.items()}
        if found:
            traces.append(_events(f"alert: {verdict}", verdict, symbol, texts, [levels[at] for at in found]))
        labels += [
            {
                "x": at,
                "y": levels[at],
                "text": f"<b>{alert.size}</b>",
                "font": {"color": f"--{verdict}"},
                "showarrow": False,
                "yshift": 18 if alert.change > 0 else -18,
            }
            for at, alert in list(found.items())[:_MAX_LABELS]
            if not np.isnan(levels[at])
        ]
    return traces, labels


def series_figure(
    points: Sequence[Point],
    unit: str,
    alerts: Sequence[AlertView],
    *,
    index: bool,
    name: str = "",
    overlays: Sequence[tuple[str, Sequence[Point]]] = (),
) -> Figure:
    """Overlays are drawn at the commits of `points`. `meta.commits` names the commit at each x."""
    columns = ["index", "index_low", "index_high"] if index else ["value", "low", "high"]
    typical = next((point.value for point in reversed(points) if point.value), 1)
    unit, scale = time_unit(abs(typical)) if unit == "ns" else (plain(unit).replace("%{", "% {"), 1)

    def levels_of(line: Sequence[Point]) -> pd.DataFrame:
        fields = {column: np.array(list(map(attrgetter(column), line)), float) for column in columns}
        frame = pd.DataFrame(fields, index=[point.commit for point in line])
        return frame - 1 if index else frame / scale

    frame = levels_of(points)
    level, low, high = (frame[column] for column in columns)
    levels = _numbers(level)
    commits = [short_commit(point.commit) for point in points]
    value = "%{y:+.2%}" if index else f"%{{y:.4~r}} {unit}"
    line = {"mode": "lines+markers" if len(points) <= _MAX_MARKERS else "lines", "connectgaps": True}
    width = 2 if len(points) <= 500 else 1

    data: list[Figure] = []
    if low.notna().any():
        edge = {"mode": "lines", "line": {"width": 0}, "hoverinfo": "skip", "connectgaps": True, "legendgroup": "band"}
        band = {"fill": "tonexty", "fillcolor": "--band", "name": "95% interval" if index else "middle half of samples"}
        data += [{**edge, "y": _numbers(low), "showlegend": False}, {**edge, **band, "y": _numbers(high)}]
    data.append(
        {
            **line,
            "name": plain(name, 60),
            "showlegend": bool(overlays),
            "y": levels,
            "text": _hover_texts(commits, points),
            "hovertemplate": f"<b>{value}</b><br>%{{text}}<extra></extra>",
            "line": {"color": "--trace-0", "width": width},
            "marker": {"size": 6},
        }
    )
    for number, (other, others) in enumerate(overlay for overlay in overlays if overlay[1]):
        data.append(
            {
                **line,
                "name": plain(other, 60),
                "y": _numbers(levels_of(others)[columns[0]].reindex(frame.index)),
                "hovertemplate": f"<b>{value}</b> %{{fullData.name}}<extra></extra>",
                "line": {"color": f"--trace-{number + 1}", "width": min(width, 1.5), "dash": _DASHES[number]},
                "marker": {"size": 6, "symbol": _SYMBOLS[number]},
            }
        )

    traces, labels = _alert_marks(alerts, {point.commit: at for at, point in enumerate(points)}, levels)
    setups = {at: "<br>".join(map(plain, point.marks)) for at, point in enumerate(points) if point.marks}
    failures = {
        at: f"<b>{mark(point.status).word}</b><br>{plain(f'{commits[at]} {point.subject}', _HOVER_LENGTH)}"
        for at, point in enumerate(points)
        if point.status in FAILURES
    }
    if setups:
        traces.append(_events("new driver, compiler or workload", "unsure", "diamond-open", setups))
    if failures:
        traces.append(_events("failed", "failed", "x", failures))

    names = _labels(commits)
    margin = max(0.3, len(points) * 0.015)
    along = {"range": [-margin, len(points) - 1 + margin], "showgrid": False, "tickangle": 0, "tickfont": {"size": 11}}
    along |= {"showspikes": True, "spikemode": "across", "spikethickness": 1, "spikecolor": "--line-strong"}
    # Without a least span, the scatter of a flat series would fill the chart and look like change.
    centre = float(np.nan_to_num(level.median()))
    least = 0.02 * (1 + centre if index else abs(centre))
    up: dict[str, Any] = {"autorangeoptions": {"include": [centre - least, centre + least]}}
    up |= (
        {"tickformat": "+.1~%", "labelalias": {"+0%": "0"}}
        if index
        else {"ticksuffix": f" {unit}", "exponentformat": "SI"}
    )
    layout = {
        "height": 380,
        "meta": {
            "hop": None if index else hop_size([point.value for point in points if point.value is not None]),
            "commits": commits,
            "labels": None if names is commits else names,
        },
        "hovermode": "x",
        "hoverdistance": 40,
        "showlegend": True,
        "legend": {"traceorder": "normal", "y": 1.02},
        "xaxis": along | _ticks(names, 8),
        "yaxis": up,
        "yaxis2": {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
        "shapes": [_rule(at, "--unsure", "dot") for at in list(setups)[-_MAX_LABELS:]],
        "annotations": labels,
    }
    # On a touch screen, dragging must scroll the page.
    return {"data": data + traces, "layout": layout, "narrow": {"xaxis": along | _ticks(names, 3), "dragmode": False}}

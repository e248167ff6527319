"""Both sides' samples as histograms on one scale: head's upward, base's downward."""

import numpy as np

from kernwatch.dashboard.charts import Figure
from kernwatch.reports.models import Result
from kernwatch.reports.units import format_time

_BINS = 36
_UNITS = {"ns": 1.0, "µs": 1e3, "ms": 1e6, "s": 1e9}


def time_unit(ns: float) -> tuple[str, float]:
    """The unit for an axis of times about this long, and its nanoseconds."""
    unit = format_time(ns).split()[1]
    return unit, _UNITS[unit]


def histograms(result: Result, head: str, base: str) -> Figure | None:
    """`head` and `base` name the sides. `meta.beyond` counts the samples too slow to be on the scale."""
    sides = [
        (name, sign, colour, np.array(samples))
        for name, sign, colour, samples in (
            (head, 1, "--accent", result.samples_ns),
            (base, -1, "--same", result.base_samples_ns),
        )
        if samples
    ]
    if not sides:
        return None
    # One interrupted sample can be a hundred times the rest, and would squeeze them all into a single bin.
    quartiles = [np.percentile(samples, [25, 75, 100]) for *_, samples in sides]
    high = max(min(top, upper + max(4 * (upper - lower), 0.02 * upper)) for lower, upper, top in quartiles)
    low = min(samples.min() for *_, samples in sides)
    edges = np.histogram_bin_edges([low, high], _BINS)
    unit, scale = time_unit(high)
    width = (edges[1] - edges[0]) / scale
    counts = [np.histogram(samples, edges)[0] for *_, samples in sides]
    tallest = 1.1 * max(int(count.max()) for count in counts)
    data = [
        {
            "type": "bar",
            "name": f"{name} ({len(samples):,})",
            "x0": edges[0] / scale + width / 2,
            "dx": width,
            "y": (sign * count).tolist(),
            "customdata": count.tolist(),
            "marker": {"color": colour, "line": {"width": 0}},
            "hovertemplate": f"%{{customdata}} near %{{x:.4~r}} {unit}<extra></extra>",
        }
        for (name, sign, colour, samples), count in zip(sides, counts, strict=True)
    ]
    layout = {
        "height": 180,
        "meta": {"beyond": sum(int((samples > edges[-1]).sum()) for *_, samples in sides)},
        "barmode": "overlay",
        "bargap": 0.12,
        "showlegend": False,
        "xaxis": {"ticksuffix": f" {unit}", "fixedrange": True, "nticks": 6},
        "yaxis": {
            "tickvals": [sign * tallest / 2 for _, sign, *_ in sides],
            "ticktext": [trace["name"] for trace in data],
            "range": [-tallest if result.base_samples_ns else 0, tallest if result.samples_ns else 0],
            "showgrid": False,
            "zeroline": True,
            "zerolinecolor": "--line-strong",
            "fixedrange": True,
        },
    }
    return {"data": data, "layout": layout}

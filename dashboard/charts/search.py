"""A search's progress: the best time so far, after each evaluation."""

from kernwatch.dashboard.charts import Figure, plain
from kernwatch.dashboard.charts.samples import time_unit
from kernwatch.reports.models import Winner, label


def search_progress(winner: Winner) -> Figure | None:
    if not (steps := winner.improvements):
        return None
    unit, scale = time_unit(steps[-1].time_ns)
    line = {
        "type": "scatter",
        "mode": "lines+markers",
        "x": [*(step.evaluation for step in steps), winner.evaluations],
        "y": [step.time_ns / scale for step in (*steps, steps[-1])],
        "text": [plain(label(step.variant), 200).replace(",", "<br>") for step in (*steps, steps[-1])],
        "line": {"shape": "hv", "color": "--accent", "width": 2},
        "marker": {"color": "--accent", "size": [6] * len(steps) + [0]},
        "hovertemplate": f"%{{y:.4~r}} {unit} after %{{x}}<br>%{{text}}<extra></extra>",
    }
    layout = {
        "height": 200,
        "showlegend": False,
        "xaxis": {"title": {"text": "variants tried"}, "fixedrange": True, "rangemode": "tozero"},
        "yaxis": {"ticksuffix": f" {unit}", "fixedrange": True, "rangemode": "tozero"},
    }
    return {"data": [line], "layout": layout}

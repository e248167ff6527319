"""The templates' environment, shared by the served pages and the self-contained report."""

import re
from datetime import UTC, datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.runtime import Context
from markupsafe import Markup, escape
from pydantic_core import to_json

from kernwatch.dashboard.assets import read_asset
from kernwatch.dashboard.charts import Figure
from kernwatch.dashboard.charts.forest import forest
from kernwatch.dashboard.charts.samples import histograms
from kernwatch.dashboard.charts.search import search_progress
from kernwatch.dashboard.views import comparison, marks
from kernwatch.reports import units, winners
from kernwatch.reports.backends import BACKENDS, SUITE_FORMATS
from kernwatch.reports.models import label
from kernwatch.reports.outcome import headline


def _embed(figure: Figure) -> Markup:
    """JSON that cannot end the script element that holds it."""
    return Markup(to_json(figure, inf_nan_mode="null").decode().replace("<", "\\u003c"))


def _breakable(text: str) -> Markup:
    """Lets a long name or list of settings wrap between its parts."""
    return Markup(str(escape(text)).replace(",", ",<wbr>").replace("_", "_<wbr>"))


def _prose(text: str) -> Markup:
    """A message as the terminal has it, with what it puts between backticks as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def _count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _quantity(value: float, unit: str) -> str:
    if unit == "ns":
        return units.format_time(value)
    for prefix, size in (("T", 1e12), ("G", 1e9), ("M", 1e6)):
        if abs(value) >= size:
            return f"{_figure(value / size)}{prefix} {unit}"
    return f"{_figure(value)} {unit}"


def _percent(fraction: float) -> str:
    return f"{_figure(round(100 * fraction, 2))}%"


def _ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    if seconds >= 30 * 86_400:
        return f"{moment:%Y-%m-%d}"
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit} ago"
    return "just now"


class _Context(Context):
    """Lists itself for `render`. Those that Jinja keeps between pages are given no page's values, and so do not."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.parent.get("_contexts", []).append(self)


def render(template: str, values: dict[str, Any]) -> str:
    """Lets go of the values at once.

    A context and its macros refer to each other, which would leave a whole report for the garbage collector to walk
    in the middle of a later request.
    """
    contexts: list[Context] = []
    try:
        return templates.get_template(template).render(values, _contexts=contexts)
    finally:
        for context in contexts:
            context.parent, context.vars = {}, {}


templates = Environment(
    loader=PackageLoader("kernwatch.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.context_class = _Context
templates.filters.update(
    ago=_ago,
    breakable=_breakable,
    by_reason=comparison.by_reason,
    bytes=units.format_bytes,
    change=units.format_change,
    counted=_count,
    device=comparison.device_label,
    embed=_embed,
    explain=comparison.explain,
    figure=_figure,
    id=comparison.result_id,
    interval=units.format_interval,
    label=label,
    mark=marks.mark,
    percent=_percent,
    prose=_prose,
    quantity=_quantity,
    result_mark=marks.result_mark,
    search_text=comparison.search_text,
    short=marks.short_commit,
    strength=marks.strength,
    time=units.format_time,
    values=comparison.values_label,
)
templates.globals.update(
    BACKENDS=BACKENDS,
    SUITE_FORMATS=[("", "Read by a pattern"), *((name, name) for name in SUITE_FORMATS)],
    SECTIONS=comparison.SECTIONS,
    forest=forest,
    headline=headline,
    histograms=histograms,
    read_asset=read_asset,
    search_progress=search_progress,
    winner_findings=winners.findings,
    zip=zip,
)

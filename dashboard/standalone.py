"""A report as one HTML file that needs no server and no network."""

import base64
import hashlib

from kernwatch.dashboard.assets import PLOTLY, content_policy, read_asset
from kernwatch.dashboard.rendering import templates
from kernwatch.dashboard.views.comparison import Filters, arrange
from kernwatch.dashboard.views.variants import arrange_variants
from kernwatch.reports.models import Report


def _hash_source(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def render_html(report: Report) -> str:
    scripts = [read_asset(name) for name in (PLOTLY, "charts.js", "results.js")]
    with_axes = [] if report.base else dict.fromkeys(result.benchmark for result in report.results if result.variant)
    return templates.get_template("standalone.html").render(
        comparison=arrange(report, Filters()),
        benchmarks=[arrange_variants(report, benchmark) for benchmark in with_axes],
        scripts=scripts,
        policy=content_policy(" ".join(map(_hash_source, scripts)), "data:"),
    )

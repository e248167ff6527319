"""The style sheet, the scripts and plotly.js, and the policy that lets a page load nothing else."""

from functools import cache
from importlib.resources import files

PLOTLY = "plotly.min.js"


@cache
def read_asset(name: str) -> str:
    folder = files("plotly") / "package_data" if name == PLOTLY else files("kernwatch.dashboard") / "static"
    return (folder / name).read_text(encoding="utf-8")


def content_policy(scripts: str, others: str) -> str:
    # plotly.js writes styles of its own into the page. They can fetch nothing that the rest of the policy refuses.
    styles = f"{others} 'unsafe-inline'"
    return f"default-src 'none'; base-uri 'none'; script-src {scripts}; style-src {styles}; img-src {others}"

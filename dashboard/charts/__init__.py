"""Plotly figures, as plain dictionaries: plotly's validating objects take longer to build than a page may."""

import html
from typing import Any

Figure = dict[str, Any]
"""`data` and `layout` as plotly.js takes them, and `narrow`: the layout's replacements at phone width.

A colour may be the name of a variable of the style sheet, such as `--slower`.
"""


def plain(text: str, limit: int = 90) -> str:
    """Users' text for a label, where plotly would otherwise read tags and entities."""
    return html.escape(text if len(text) <= limit else text[: limit - 1] + "…", quote=False)

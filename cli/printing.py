"""A report on standard output."""

import sys

from rich.console import Console

from kernwatch.reports.models import Report
from kernwatch.reports.terminal import render

_PIPE_WIDTH = 160


def print_report(report: Report, diffs: bool = False) -> None:
    """Lines are left whole unless they ask to wrap: a break would spoil a command to paste, or a compiler's caret."""
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    console.print(render(report, console.width, diffs), soft_wrap=True)

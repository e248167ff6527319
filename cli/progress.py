"""What a local command shows on standard error while it works."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from kernwatch.workers.pipeline.measure import Progress


@contextmanager
def showing_progress() -> Iterator[Callable[[object], None]]:
    """One line that changes on a terminal, a line for each case elsewhere. No spinner runs beside the timings."""
    console = Console(stderr=True, soft_wrap=True)
    with Live(Text("Looking for devices"), console=console, auto_refresh=False, transient=True) as live:

        def on_event(event: object) -> None:
            if isinstance(event, Progress) and not event.unmatched:
                line = Text(f"[{event.done + 1}/{event.total}] {event.text}")
                if console.is_terminal:
                    live.update(line, refresh=True)
                else:
                    console.print(line)

        yield on_event

"""One commit's files on disk."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Checkout:
    """Custom builds write here, and a benchmark that base lacks is copied in: give a task a copy of its own."""

    root: Path
    commit: str | None = None
    """Null where the files may differ from any commit, so that nothing is cached by commit."""
    name: str = "benchmark"
    """The repository's, for a benchmark at its root."""

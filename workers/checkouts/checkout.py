"""One commit's files on disk."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Checkout:
    """Custom builds write here, and a benchmark that base lacks is copied in: give a task a copy of its own."""

    root: Path
    commit: str | None = None
    """Null where the files may differ from any commit, so that nothing is cached by commit."""
    files: tuple[str, ...] | None = None
    """Those that belong to it, where the folder holds others too, as a working tree holds build outputs."""
    python_path: tuple[str, ...] = ()
    """Its folders that stand in for those of the working tree on Python's path, as after `pip install -e`."""
    name: str = "benchmark"
    """The repository's, for a benchmark at its root."""
    working_tree: Path | None = None
    """The user's, where this is a copy from it. An editable install, or a virtual environment, is there."""

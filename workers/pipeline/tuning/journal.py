"""What an unfinished search has tried, kept on disk so that the same command takes it up again."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from kernwatch.reports.models import Message, Model, Status, Values


class Entry(Model):
    variant: Values
    status: Status
    message: Message | None = None
    time_ns: float | None = None
    seconds: float
    """The total search time when this variant was tried."""


class Journal:
    def __init__(self, folder: Path, identity: str) -> None:
        """identity: everything that must be unchanged for the entries to stay valid."""
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.jsonl"

    def entries(self) -> Iterator[Entry]:
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValidationError):  # a line that was cut short
                yield Entry.model_validate_json(line)

    def add(self, entry: Entry) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(f"\n{entry.model_dump_json()}")

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

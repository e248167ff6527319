"""The rows of a CSV file, wherever its header is and whatever separates its cells."""

import csv
import re
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from kernwatch.formats.entries import BadFile, quote

MAX_LINE = 1 << 20
"""Characters. An exported row of 10,000 samples has about 200,000."""
HEADER_WITHIN = 50
DELIMITERS = ",;\t|"

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))

# Undecodable bytes are read as surrogates, so that the message can name their line.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def _lines(path: Path, encoding: str) -> Generator[str, None, None]:
    advice = (
        f"not {encoding.removesuffix('-sig')} text; save the file as CSV in UTF-8, or set the option encoding "
        "(cp1252 for Excel's plain CSV in western Europe and America, utf-16 for its Unicode text)"
    )
    try:
        with path.open(encoding=encoding, errors="surrogateescape", newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
                if ("\0" in line or not line.isascii()) and (found := _NOT_TEXT.search(line)):
                    raise BadFile(f"line {number}: the byte {ord(found[0]) & 0xFF:#04x} is {advice}")
                if len(line) > MAX_LINE:
                    raise BadFile(f"line {number} is longer than {MAX_LINE:,} characters; check that the file is CSV")
                yield line
    except UnicodeError:
        raise BadFile(f"the file is {advice}") from None
    except LookupError:
        raise BadFile(f"{quote(encoding)} is not an encoding; try utf-8, cp1252 or utf-16") from None


def _names(cells: list[str]) -> list[str]:
    return [cell.strip(" \t\N{NO-BREAK SPACE}\N{ZERO WIDTH NO-BREAK SPACE}").lower() for cell in cells]


@dataclass(frozen=True)
class Table:
    path: Path
    encoding: str
    delimiter: str
    header_line: int
    names: list[str]

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row that holds something, with the line that it starts on."""
        width, first = len(self.names), next(name for name in self.names if name)
        line = self.header_line + 1
        with closing(_lines(self.path, self.encoding)) as lines:
            body = islice(lines, self.header_line, None)
            reader = csv.reader(body, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    cells = list(map(str.strip, cells))
                    if any(cells[width:]):
                        raise BadFile(
                            f"line {line} has {len(cells)} cells and the header has {width}; "
                            f"put quotes around any cell that holds {self.delimiter!r}"
                        )
                    row = dict(zip(self.names, cells, strict=False))
                    # Files that were joined repeat their header.
                    repeated = first in row.get(first, "").lower() and _names(cells) == self.names
                    comment = cells and cells[0].startswith("#") and not any(cells[1:])
                    if any(cells) and not repeated and not comment:
                        yield line, row
                    line = self.header_line + reader.line_num + 1
            except csv.Error as error:
                raise BadFile(f"line {line}: not valid CSV ({error}); look for a quote that is not closed") from None

    def column(self, name: str) -> Iterator[str]:
        return (row.get(name, "") for _, row in self.rows())


def find_table(path: Path, encoding: str, required: Collection[str], optional: Collection[str]) -> Table:
    """The header is the first line that has the required columns under one of the delimiters."""
    missing, nearest = list(required), 1
    with closing(_lines(path, encoding)) as lines:
        for number, line in enumerate(islice(lines, HEADER_WITHIN), 1):
            for delimiter in DELIMITERS:
                names = _names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
                absent = [name for name in required if name not in names]
                if len(absent) < len(missing):
                    missing, nearest = absent, number
                if absent:
                    continue
                if twice := [name for name in (*required, *optional) if names.count(name) > 1]:
                    raise BadFile(f"line {number}: two columns are named {twice[0]}; rename or remove one")
                return Table(path, encoding, delimiter, number, names)
    raise BadFile(
        f"line {nearest}: the header has no column named {', '.join(missing)}; "
        "a CSV file needs the columns benchmark, commit, timestamp, value and unit"
    )

"""Other people's text inside GitHub-flavoured Markdown.

It always goes in code, where nothing becomes a mention, link, image, emoji or tag. Backslash escapes are not enough:
mentions and issue references are found after they are undone.
"""

import re
from collections.abc import Iterable

from kernwatch.reports.terms import clip, without_colours

# Invisible, but part of how emoji and some scripts are spelled.
_JOINERS = "\u200c\u200d"


def _printable(text: str) -> str:
    """Drops terminal colours, and blanks control characters, including those that reverse the reading direction."""
    text = without_colours(text)
    return "".join(character if character.isprintable() or character in _JOINERS else " " for character in text)


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str, limit: int = 200) -> str:
    """The text on one line."""
    text = clip(" ".join(_printable(text).split()), limit)
    if not text:
        return "–"
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"{ticks}{text}{ticks}"


def code_block(text: str, limit: int, language: str = "text") -> str:
    text = clip("\n".join(_printable(line.expandtabs(4)) for line in text.splitlines()), limit)
    fence = _ticks(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def table_row(cells: Iterable[str]) -> str:
    # A bar ends a cell even inside code. Parsers disagree on one that follows a backslash, so the two are kept apart.
    return "| " + " | ".join(cell.replace("\\|", "\\ |").replace("|", "\\|") for cell in cells) + " |"

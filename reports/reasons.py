"""How a reason is written: prose, with every name that came from users' code between backticks."""

import re

from kernwatch.reports.markup import code
from kernwatch.reports.models import clip

_LONGEST_NAME = 120
_LONGEST_SHOWN = 600
# A report may come from a fork. Nothing that this lets through is markup, a mention, a reference or an address.
_PROSE = re.compile(r"(?:[A-Za-z0-9 ,;()%'µ×→−+]|[:.](?= |$)|\.(?=\d)|-(?=[a-z]))*")


def quoted(name: object) -> str:
    text = "".join(character if character.isprintable() else " " for character in str(name).replace("`", "'"))
    return f"`{clip(text.strip(), _LONGEST_NAME) or '?'}`"


def as_markdown(text: str) -> str:
    parts = text.split("`")
    prose, names = parts[::2], parts[1::2]
    apart = all(prose[1:-1])  # two code spans that touch would be read as one
    if len(text) > _LONGEST_SHOWN or len(prose) == len(names) or not (apart and all(map(_PROSE.fullmatch, prose))):
        return code(text, _LONGEST_SHOWN)
    return "".join(code(part) if index % 2 else part for index, part in enumerate(parts))

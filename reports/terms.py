"""The report's plain types and labels. They need no pydantic, which the user's own interpreter may lack."""

import re
from collections.abc import Mapping
from typing import Literal

Status = Literal["ok", "wrong", "build_failed", "crashed", "timed_out", "unsupported"]
Cache = Literal["warm", "cold"]

MAX_MESSAGE = 8_000


def label(values: Mapping[str, object]) -> str:
    """A case or variant as people read it and as filters spell it: `n=64,unroll=4`."""
    return ",".join(f"{name}={value}" for name, value in values.items())


def clip(text: str, limit: int = MAX_MESSAGE) -> str:
    """Makes any program's output a valid `Message`: no NULs, no bad Unicode, and within the limit."""
    text = text.replace("\0", "").encode(errors="replace").decode()
    return text if len(text) <= limit else text[: limit - 1] + "…"


def without_colours(text: str) -> str:
    """Or any other of a terminal's control sequences."""
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text)

"""Telling whether a program is too old."""

import re


def too_old(name: str, found: str, minimum: str) -> str | None:
    """Says so, given what the program prints as its version."""
    version = re.search(r"\d+(\.\d+)*", found)
    if version and [*map(int, version[0].split("."))] < [*map(int, minimum.split("."))]:
        return f"{name} {minimum} or newer is needed, and this is {version[0]}"
    return None

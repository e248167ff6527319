"""What the words in a filter box match. `results.js` does the same in the self-contained report."""

import re

MAX_WORDS = 8


def search_words(text: str) -> list[str]:
    return text.replace(",", " ").split()[:MAX_WORDS]


def word_pattern(word: str, equals: str = "=") -> str:
    """A regular expression, for Python or PostgreSQL. `n=64` matches neither `n=640` nor `min=64`."""
    name, is_setting, value = word.partition("=")
    if not is_setting:
        return re.escape(word)
    start, end = r"(?<!\w)" if name else "", r"(?![\w.])" if value else ""
    return f"{start}{re.escape(name)}{equals}{re.escape(value)}{end}"

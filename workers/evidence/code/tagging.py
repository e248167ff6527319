"""Tags an operation by a table of patterns."""

import re
from collections.abc import Callable
from functools import cache


def tagger(**patterns: str) -> Callable[[str], frozenset[str]]:
    """Each pattern must match from the start of an operation's name."""

    @cache
    def tags(op: str) -> frozenset[str]:
        return frozenset(tag for tag, pattern in patterns.items() if re.match(pattern, op))

    return tags

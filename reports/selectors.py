"""Filters of cases and variants, such as `m=4,k=2*`."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase


def selector_terms(selector: str) -> list[tuple[str, str]]:
    """Each name, with the pattern that its value must match."""
    parts = (term.partition("=") for term in selector.split(","))
    return [(name.strip(), wanted.strip()) for name, _, wanted in parts]


def value_matches(value: object, pattern: str) -> bool:
    return fnmatchcase(str(value).lower(), pattern.lower())


def selected(selectors: Sequence[str], values: Mapping[str, object]) -> bool:
    """Whether they match any one of the selectors, or there is none."""
    return not selectors or any(
        all(name in values and value_matches(values[name], wanted) for name, wanted in selector_terms(selector))
        for selector in selectors
    )

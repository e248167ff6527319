"""Options that several commands share are declared once, as a dataclass. Typer has no such thing of its own."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer each field of a dataclass parameter as a parameter of the command."""
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for one in inspect.signature(command).parameters.values():
        if is_dataclass(one.annotation):
            groups[one.name] = one.annotation
            flat += inspect.signature(groups[one.name]).parameters.values()
        else:
            flat.append(one)

    @wraps(command)
    def call(**values: Any) -> None:
        built = {
            name: kind(**{field: values.pop(field) for field in inspect.signature(kind).parameters})
            for name, kind in groups.items()
        }
        command(**values, **built)

    vars(call)["__signature__"] = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in flat])
    call.__annotations__ = {one.name: one.annotation for one in flat}
    return call

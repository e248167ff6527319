"""Messages that a child reads and writes with the standard library alone, as it may run in the user's interpreter.

A child trusts what it is sent. The pipeline does not: it validates each answer against these same annotations.
"""

import copy
import dataclasses
import json
from collections.abc import Callable, Mapping
from functools import cache, partial
from importlib import import_module
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

if TYPE_CHECKING:
    from typing import dataclass_transform
else:

    def dataclass_transform(**_):  # Python 3.10 has none
        return lambda cls: cls


R = TypeVar("R", bound="Record")


class Limits:
    """For `Annotated`: bounds such as `ge=0` or `max_length=20`, as pydantic spells them."""

    def __init__(self, **limits: float) -> None:
        self._limits = limits

    def __get_pydantic_core_schema__(self, source: object, handler: Callable[[object], dict[str, Any]]) -> object:
        return handler(source) | self._limits


@dataclasses.dataclass(frozen=True)
class Reported:
    """For `Annotated`: held to the rules of the report's type of this name, since it will end up there."""

    name: str

    def __get_pydantic_core_schema__(self, source: object, handler: Any) -> object:
        return handler.generate_schema(getattr(import_module("kernwatch.reports.models"), self.name))


Name = Annotated[str, Reported("Name")]
Message = Annotated[str, Reported("Message")]
Values = Annotated[dict[str, bool | int | float | str], Reported("Values")]


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Record:
    """A frozen dataclass, with the methods that the line uses of a pydantic model. It converts and checks nothing."""

    __pydantic_config__ = {"allow_inf_nan": False}

    def __init_subclass__(cls) -> None:
        for name, default in list(vars(cls).items()):
            if isinstance(default, list | dict) and not name.startswith("_"):
                setattr(cls, name, dataclasses.field(default_factory=partial(copy.copy, default)))
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    @classmethod
    def model_validate_json(cls: type[R], text: bytes | str) -> R:
        record: R = _read(cls, json.loads(text))
        return record

    def model_dump_json(self) -> str:
        return json.dumps(self, default=_plain, separators=(",", ":"))

    def model_copy(self: R, *, update: Mapping[str, object]) -> R:
        return type(self)(**{**vars(self), **update})


def _plain(value: Any) -> object:
    if isinstance(value, Record):
        return vars(value)
    if hasattr(value, "tolist"):  # NumPy's numbers
        return value.tolist()
    raise TypeError(f"{value!r} is not a number, a string or a list")


_fields = cache(get_type_hints)


def _read(kind: Any, value: Any) -> Any:
    if not isinstance(value, list | dict):
        return value
    if get_origin(kind) in (Union, UnionType):
        kind = next(one for one in get_args(kind) if _fits(one, value))
    if get_origin(kind) is list:
        return [_read(get_args(kind)[0], item) for item in value]
    assert isinstance(value, dict)
    if get_origin(kind) is dict:
        return {key: _read(get_args(kind)[1], item) for key, item in value.items()}
    return kind(**{name: _read(_fields(kind)[name], item) for name, item in value.items()})


def _fits(kind: Any, value: list[Any] | dict[str, Any]) -> bool:
    if get_origin(kind) not in (None, Literal):
        return get_origin(kind) is type(value)
    is_record = isinstance(kind, type) and issubclass(kind, Record)
    return is_record and isinstance(value, dict) and value.keys() == _fields(kind).keys()

"""What a form holds, and why it was refused, in words for the person who filled it in."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError

from kernwatch.service.errors import InvalidError, RepositoryError, ServiceError

Body = TypeVar("Body", bound=BaseModel)
Typed = Mapping[str, Sequence[str]]

# By the type of pydantic's error. Its own messages are for programmers.
_RULES = {
    "missing": "Fill this in.",
    "string_too_short": "Fill this in.",
    "string_too_long": "Use at most {max_length:,} characters.",
    "string_pattern_mismatch": "This is not in the form that is needed:",
    "too_long": "Give at most {max_length:,}.",
    "literal_error": "Choose {expected}.",
    "int_parsing": "Give a whole number.",
    "float_parsing": "Give a number, such as 2.5.",
    "finite_number": "Give a number, such as 2.5.",
    "url_parsing": "Give an address that starts with https:// or http://.",
    "url_scheme": "Give an address that starts with https:// or http://.",
    "bool_parsing": "Give true or false.",
    "greater_than": "Give a number above {gt:,g}.",
    "greater_than_equal": "Give {ge:,} or more.",
    "less_than_equal": "Give {le:,} or less.",
}


class FieldError(InvalidError):
    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Shows under that field whatever the service finds wrong with the request."""
    try:
        yield
    except (InvalidError, RepositoryError) as error:
        raise FieldError(name, str(error)) from None


def checked(model: type[Body], values: Mapping[str, Any]) -> Body:
    """A request's body, as the API would take it. Its fields are named as the form's are."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def parts(text: str, separator: str) -> list[str]:
    return [part.strip() for part in text.split(separator) if part.strip()]


def _in_words(error: Mapping[str, Any]) -> str:
    if error["type"] in _RULES:
        return _RULES[error["type"]].format(**error.get("ctx", {}))
    text: str = error["msg"].removeprefix("Value error, ")
    return f"This {text}." if text.startswith("must ") else f"{text.removesuffix('.')}."


@dataclass
class Refusal:
    status: int
    problems: dict[str, str]
    """By field. The empty name stands for the whole request."""
    unplaced: dict[str, str]
    """The problems that no field has shown yet, each worded to stand alone."""
    action: str
    typed: Typed
    page: Response | None = None
    """The page that shows it, once there is one."""

    @classmethod
    def of(cls, error: ServiceError | RequestValidationError, action: str, typed: Typed) -> "Refusal":
        if isinstance(error, RequestValidationError):
            problems = {
                next((part for part in reversed(each["loc"]) if isinstance(part, str)), ""): _in_words(each)
                for each in error.errors()[:10]
            }
            alone = {name: f"{name.replace('_', ' ').capitalize()}: {text}" for name, text in problems.items()}
            return cls(422, problems, alone, action, typed)
        # The service quotes the value that it refuses.
        quoted = (name for name, values in typed.items() if values[0].strip() and repr(values[0].strip()) in str(error))
        name = error.name if isinstance(error, FieldError) else next(quoted, "")
        return cls(error.status, {name: str(error)}, {name: str(error)}, action, typed)


@dataclass(frozen=True)
class Filled:
    """One form of a page, with its first values or, once refused, with what was typed."""

    action: str
    typed: Typed
    refusal: Refusal | None = None

    @classmethod
    def first(cls, action: str, values: Mapping[str, Any]) -> "Filled":
        return cls(action, {name: _as_typed(value) for name, value in values.items()})

    def values(self, name: str) -> Sequence[str]:
        return self.typed.get(name, ())

    def value(self, name: str) -> str:
        return next(iter(self.values(name)), "")

    def problem(self, name: str) -> str:
        if self.refusal is None:
            return ""
        self.refusal.unplaced.pop(name, None)
        return self.refusal.problems.get(name, "")


def _as_typed(value: Any) -> list[str]:
    if value is None or value is False:
        return []
    return list(map(str, value)) if isinstance(value, list) else ["true" if value is True else str(value)]

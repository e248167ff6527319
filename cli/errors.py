"""How a command gives up."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar

import typer

if TYPE_CHECKING:
    from pydantic import BaseModel

Checked = TypeVar("Checked", bound="BaseModel")


def refuse(message: str) -> NoReturn:
    """A bad call, or nothing could be done: exit 2."""
    typer.echo(f"kernwatch: {message}", err=True)
    raise typer.Exit(2)


Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


def confirm(question: str, yes: bool) -> None:
    """Before what cannot be undone."""
    try:
        if yes or typer.confirm(question, err=True):
            return
    except typer.Abort:
        typer.echo(err=True)
    refuse("nothing was done; answer yes, or pass --yes")


def refuse_without(extra: str, subject: str) -> NoReturn:
    from kernwatch.workers.extras import install_command

    refuse(f"{subject} needs the {extra} extra. To add it: {install_command(extra)}")


def validated(model: type[Checked], /, **values: Any) -> Checked:
    """Builds a model from what the user typed or set, or refuses with the name of whatever is wrong."""
    from pydantic import ValidationError

    try:
        return model(**values)
    except ValidationError as error:
        prefix = model.model_config.get("env_prefix")
        problems = []
        for problem in error.errors():
            name = str(problem["loc"][0]) if problem["loc"] else ""
            name = f"{prefix}{name.upper()}" if prefix and name else name
            problems.append(": ".join(filter(None, [name, problem["msg"].removeprefix("Value error, ")])))
        refuse("; ".join(problems))


@contextmanager
def service_errors() -> Iterator[None]:
    """For commands that open the service's database themselves."""
    try:
        from sqlalchemy.exc import DBAPIError

        from kernwatch.service.errors import ServiceError
    except ModuleNotFoundError:
        refuse_without("service", "this command")
    try:
        yield
    except DBAPIError as error:
        refuse(f"cannot use the database: {error.orig}")
    except ServiceError as error:
        refuse(str(error))

"""The table `[tool.kernwatch]` of a commit's `pyproject.toml`."""

from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field, ValidationError, model_validator

from kernwatch.formats.entries import BadFile
from kernwatch.formats.toml_files import MAX_TOML_BYTES, parse_toml
from kernwatch.reports.models import Message, Model, Name

FILE = "pyproject.toml"


class BadConfiguration(Exception):
    pass


def _inside(path: str) -> str:
    if not path or PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise ValueError(f"{path!r} must lie inside the repository, and start at its root")
    return path


_Paths = Annotated[list[Annotated[Message, AfterValidator(_inside)]], Field(max_length=256)]


class _Table(Model):
    model_config = ConfigDict(extra="forbid", strict=True)


class Environment(_Table):
    command: Annotated[Message, Field(min_length=1)]
    """For `sh -c`, in the repository's root. It makes an environment in `$VIRTUAL_ENV`."""
    inputs: _Paths = []
    """The files or globs that the environment depends on."""
    timeout: Annotated[float, Field(gt=0, le=86_400)] = 1800


class Configuration(_Table):
    python: Message | None = None
    path: _Paths = []
    """More folders that come first on the import path."""
    variables: Annotated[dict[Annotated[Name, Field(pattern=r"^\w+$")], Message], Field(max_length=256)] = {}
    environment: Environment | None = None

    @model_validator(mode="after")
    def _one_interpreter(self) -> "Configuration":
        if self.python and self.environment:
            raise ValueError("give `python` or `environment`, not both")
        return self


def read_configuration(root: Path) -> Configuration | None:
    """None where the commit has no such table."""
    file = root / FILE
    if not file.is_file():
        return None
    with file.open("rb") as stream:
        data = stream.read(MAX_TOML_BYTES + 1)
    if b"kernwatch" not in data.replace(b"\0", b""):  # whatever else is wrong with it is none of our business
        return None
    try:
        tools = parse_toml(data, FILE).get("tool")
        table = tools.get("kernwatch") if isinstance(tools, dict) else None
        return None if table is None else Configuration.model_validate(table)
    except BadFile as error:
        raise BadConfiguration(str(error)) from None
    except ValidationError as error:
        problem = error.errors()[0]
        key, why = ".".join(["tool.kernwatch", *map(str, problem["loc"])]), problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            known = (Environment if len(problem["loc"]) > 1 else Configuration).model_fields
            why = f"there is no such key, only {', '.join(known)}"
        raise BadConfiguration(f"{FILE}: {key}: {why}") from None

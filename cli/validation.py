"""Builds a model from what the user typed or set, refusing with the name of whatever is wrong."""

from typing import TYPE_CHECKING, Any, TypeVar

from kernwatch.cli.errors import refuse

if TYPE_CHECKING:
    from pydantic import BaseModel

Checked = TypeVar("Checked", bound="BaseModel")


def validated(model: type[Checked], /, **values: Any) -> Checked:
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

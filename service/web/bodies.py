"""What the API's JSON bodies have in common."""

from pydantic import BaseModel, ConfigDict


class StrictBody(BaseModel):
    """A request's, which a person wrote: a misspelt field is refused, not ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class View(BaseModel):
    """An answer's, which may be read from a row."""

    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)

"""The types of what every forge's JSON has."""

from typing import Annotated

from pydantic import Field

from kernwatch.reports.models import Model

Number = Annotated[int, Field(gt=0, lt=2**31)]
Id = Annotated[int, Field(ge=0, lt=2**63)]
Word = Annotated[str, Field(pattern=r"^[^\x00-\x20]{1,255}$")]
Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]


class Created(Model):
    id: Id

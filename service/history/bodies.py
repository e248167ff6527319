"""What the history's routes have in common."""

from typing import Annotated

from pydantic import BaseModel, Field

from kernwatch.service.web.paging import MAX_ID

Id = Annotated[int, Field(ge=0, le=MAX_ID)]


class Affected(BaseModel):
    count: int

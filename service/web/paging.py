"""Lists: `{"items": […], "next": cursor or null}`, continued with `?cursor=`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Path, Query
from pydantic import BaseModel
from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute

from kernwatch.service.errors import InvalidError

Item = TypeVar("Item")
Statement = TypeVar("Statement", bound="Select[*tuple[Any, ...]]")

MAX_PAGE = 1000
MAX_ID = 2**62

RowId = Annotated[int, Path(ge=0, le=MAX_ID)]


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = None


@dataclass(frozen=True)
class Paging:
    cursor: str | None = None
    limit: int = 100

    def narrow(self, statement: Statement, key: InstrumentedAttribute[Any], *, descending: bool = False) -> Statement:
        """Orders by a unique number or text, starts after the cursor, and takes one row more than the page holds."""
        if self.cursor:
            after: int | str = self.cursor
            if key.type.python_type is int:
                if not (self.cursor.isascii() and self.cursor.isdigit() and len(self.cursor) < 19):
                    raise InvalidError("The cursor must be the `next` of an earlier page of this list.")
                after = int(self.cursor)
            statement = statement.where(key < after if descending else key > after)
        return statement.order_by(key.desc() if descending else key).limit(self.limit + 1)

    def page(self, items: Sequence[Item], key: Callable[[Item], object]) -> Page[Item]:
        """From the rows of a narrowed statement."""
        more = len(items) > self.limit
        return Page(items=list(items[: self.limit]), next=str(key(items[self.limit - 1])) if more else None)


async def _paging(
    cursor: Annotated[str | None, Query(max_length=500)] = None, limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100
) -> Paging:
    return Paging(cursor, limit)


PagingDep = Annotated[Paging, Depends(_paging)]

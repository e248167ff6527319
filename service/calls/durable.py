"""Asking for work that must happen, whatever crashes: write it down in the transaction that needs it.

`workflows` runs each call as a DBOS workflow. A call runs at least once, on any replica and beside other calls, so the
function must be safe to repeat.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar
from uuid import uuid4

from sqlalchemy.orm import Session

from kernwatch.service.context import Service
from kernwatch.service.settings import Settings
from kernwatch.service.store.database import after_commit, insert
from kernwatch.service.store.tables import Call, now

Function = Callable[..., None]
F = TypeVar("F", bound=Function)

FUNCTIONS: dict[str, Function] = {}
_NAMES: dict[Function, str] = {}


class RetryLaterError(Exception):
    """Raised by a durable function that knows when to come back, as after a rate limit."""

    def __init__(self, delay_s: float, reason: str = "") -> None:
        super().__init__(reason)
        self.delay_s = delay_s


def durable(name: str) -> Callable[[F], F]:
    """Registers `function(service, *arguments)`. Pending calls are stored under the name, so it must never change."""

    def register(function: F) -> F:
        FUNCTIONS[name] = function
        _NAMES[function] = name
        return function

    return register


@dataclass(frozen=True)
class Periodic:
    """A durable `function(service)` that runs on one replica, and again `every_s` after each run ends."""

    function: Callable[[Service], None]
    every_s: float | Callable[[Settings], float]

    @property
    def name(self) -> str:
        return _NAMES[self.function]

    def interval_s(self, settings: Settings) -> float:
        return self.every_s(settings) if callable(self.every_s) else self.every_s


def defer(
    service: Service,
    session: Session,
    function: Function,
    *arguments: object,
    delay_s: float = 0,
    periodic: bool = False,
) -> None:
    """Calls `function(service, *arguments)` if this transaction commits. The arguments must be plain JSON.

    A call that raises is tried again, at growing intervals, for about a day.
    """
    name = _NAMES[function]
    call = insert(session, Call).values(
        id=uuid4().hex, name=name, arguments=arguments, due_at=now(delay_s), periodic=name if periodic else None
    )
    session.execute(call.on_conflict_do_nothing())
    after_commit(session, service.calls_waiting.set)

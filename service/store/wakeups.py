"""Tells waiting claims that tasks were queued: directly in this replica, and through PostgreSQL in the others.

A wake-up is only a hint. Claims also look by themselves every few seconds, so a lost one costs time and nothing else.
"""

import asyncio
import logging
import threading
from collections.abc import Hashable
from contextlib import suppress
from weakref import WeakValueDictionary

from sqlalchemy import text
from sqlalchemy.orm import Session

from kernwatch.service.store.database import POSTGRESQL_OPTIONS, Database, after_commit

logger = logging.getLogger(__name__)

CHANNEL = "kernwatch_tasks"


class Wakeups:
    def __init__(self) -> None:
        self.closed = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._event = asyncio.Event()
        self._lines: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    def next(self) -> asyncio.Event:
        """Set by the next wake-up. Take it before looking for a task, so that none falls in between."""
        self._loop = asyncio.get_running_loop()
        return self._event

    def line(self, abilities: Hashable) -> asyncio.Lock:
        """Claims that could take the same tasks wait in line, so that a wake-up costs one query and not one each."""
        return self._lines.setdefault(abilities, asyncio.Lock())

    def announce(self, session: Session) -> None:
        """Wakes claims once this transaction commits."""
        after_commit(session, self.wake)
        if session.get_bind().dialect.name == "postgresql":
            session.execute(text(f"NOTIFY {CHANNEL}"))

    def wake(self) -> None:
        if self._loop is not None:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._fire)

    def close(self) -> None:
        """Ends every long poll, so that the server can stop without waiting for them."""
        self.closed = True
        self.wake()

    def _fire(self) -> None:
        fired, self._event = self._event, asyncio.Event()
        fired.set()

    def listen(self, database: Database, stop: threading.Event) -> None:
        import psycopg

        url = database.url.set(drivername="postgresql").render_as_string(hide_password=False)
        while not stop.is_set():
            try:
                with psycopg.connect(url, autocommit=True, **POSTGRESQL_OPTIONS) as connection:
                    connection.execute(f"LISTEN {CHANNEL}")
                    self.wake()
                    while not stop.is_set():
                        for _ in connection.notifies(timeout=0.5):
                            self.wake()
            except psycopg.Error as error:
                logger.warning("Not hearing from other replicas: %s", error)
                stop.wait(1)

"""Connections, transactions and migrations, alike on SQLite and PostgreSQL."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, make_url, select, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session

from kernwatch.reports.versions import too_old
from kernwatch.service.errors import InvalidError, UnavailableError
from kernwatch.service.settings import Settings
from kernwatch.service.store.keys import Keys, load_keys

MIN_SQLITE = "3.35"  # for RETURNING
MIN_POSTGRESQL = "13"  # for DBOS's gen_random_uuid()
BUSY_TIMEOUT_S = 60
# How long a frozen replica keeps a lock taken with `Database.lock`.
LOCK_IDLE_S = 120
# A server that vanishes without closing its connections is otherwise waited for for hours.
POSTGRESQL_OPTIONS: dict[str, Any] = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}


def database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir.resolve() / "kernwatch.sqlite"))
    try:
        url = make_url(settings.database_url)
    except (ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise InvalidError("KERNWATCH_DATABASE_URL must look like postgresql://user:password@host/name or sqlite:///file")


def sqlite_engine(url: URL, **options: Any) -> Engine:
    engine = create_engine(url, connect_args={"timeout": BUSY_TIMEOUT_S}, max_overflow=-1, **options)

    @event.listens_for(engine, "connect")
    def prepare(connection: Any, _record: object) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA foreign_keys=ON")

    return engine


def _transactional_sqlite_engine(url: URL) -> Engine:
    if problem := too_old("SQLite", sqlite3.sqlite_version, MIN_SQLITE):
        raise InvalidError(f"{problem}. Use a Python that is linked with a newer one.")
    engine = sqlite_engine(url, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def leave_transactions_to_us(connection: Any, _record: object) -> None:
        connection.isolation_level = None
        connection.execute("PRAGMA secure_delete=ON")  # or a secret would stay in the file after it was encrypted

    # A transaction that reads and then writes fails at once unless it took the write lock at its start.
    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")

    return engine


def idle_limit_s(settings: Settings) -> float:
    """How long a frozen replica keeps its row locks. It is under a lease, since heartbeats may be waiting for them."""
    return max(settings.lease_s / 2, 10)


def _postgresql_engine(url: URL, idle_s: float) -> Engine:
    engine = create_engine(
        url,
        pool_size=15,
        max_overflow=10,
        pool_pre_ping=True,
        hide_parameters=True,
        connect_args=POSTGRESQL_OPTIONS,
    )

    @event.listens_for(engine, "connect")
    def limit_idle_transactions(connection: Any, _record: object) -> None:
        connection.execute(f"SET idle_in_transaction_session_timeout = {round(idle_s * 1000)}")
        connection.commit()

    return engine


class Database:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.url = database_url(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = (
            _transactional_sqlite_engine(self.url)
            if self.is_sqlite
            else _postgresql_engine(self.url, idle_limit_s(settings))
        )
        self._writing_engine = self.engine.execution_options(writes=True)
        self._locks: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._locks_guard = threading.Lock()

    @cached_property
    def keys(self) -> Keys:
        return load_keys(self._settings)

    def read(self) -> Session:
        """A session for a `with` block. Rows stay readable after it."""
        return Session(self.engine, expire_on_commit=False)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction, committed on leaving. SQLite has one writer: keep it short, and never nest two."""
        # Threads queue here because SQLite's own waiting polls, and lets a busy writer starve the others.
        turn = self._local_lock("writer") if self.is_sqlite else nullcontext()
        with turn, Session(self._writing_engine, expire_on_commit=False) as session, session.begin():
            yield session
        for callback in session.info.get("after_commit", ()):
            callback()

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Excludes other threads and replicas without holding up writers. Take it outside any transaction.

        Other replicas are kept out for at most `LOCK_IDLE_S`.
        """
        with self._local_lock(f"lock {name}"):
            if self.is_sqlite:
                yield
                return
            with self.engine.begin() as connection:
                connection.execute(text(f"SET LOCAL idle_in_transaction_session_timeout = '{LOCK_IDLE_S}s'"))
                connection.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(name, 0))))
                yield

    @contextmanager
    def _local_lock(self, name: str) -> Iterator[None]:
        with self._locks_guard:
            lock = self._locks.setdefault(name, threading.Semaphore())
        if not lock.acquire(timeout=BUSY_TIMEOUT_S):
            raise UnavailableError(f"The database stayed busy for {BUSY_TIMEOUT_S} s. Try again.")
        try:
            yield
        finally:
            lock.release()

    def migrate(self, revision: str = "head") -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.runtime.migration import MigrationContext
        from alembic.util import CommandError

        if not self.is_sqlite:
            with self.engine.connect() as connection:
                version = connection.execute(text("SHOW server_version")).scalar_one()
            if problem := too_old("PostgreSQL", version, MIN_POSTGRESQL):
                raise InvalidError(f"{problem}.")
        config = Config()
        config.attributes["keys"] = lambda: self.keys
        config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
        with self.lock("migrate"), self.write() as session:
            config.attributes["connection"] = session.connection()
            before = MigrationContext.configure(session.connection()).get_current_revision()
            try:
                command.upgrade(config, revision)
                migrated = before != MigrationContext.configure(session.connection()).get_current_revision()
            except CommandError as error:
                raise InvalidError(
                    f"The database was written by a newer kernwatch; upgrade this one. {error}"
                ) from None
        if self.is_sqlite and migrated:  # Until its log is folded in, the file has what the migrations replaced.
            with closing(self.engine.raw_connection()) as raw:
                raw.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")


def after_commit(session: Session, callback: Callable[[], None]) -> None:
    session.info.setdefault("after_commit", set()).add(callback)


def insert(session: Session, table: Any) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update` on either database."""
    return sqlite.insert(table) if session.get_bind().dialect.name == "sqlite" else postgresql.insert(table)

"""A backup is one SQLite file with the service's tables, whichever database it came from and whichever it goes to.

Only the key of its secrets needs keeping too: mirrors are cloned again, and DBOS's work is rebuilt from `calls`.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import (
    JSON,
    Connection,
    Integer,
    MetaData,
    Table,
    Text,
    cast,
    column,
    func,
    inspect,
    select,
    table,
    text,
)
from sqlalchemy.exc import DatabaseError

from kernwatch.service.errors import InvalidError
from kernwatch.service.settings import Settings
from kernwatch.service.store.database import Database

VERSION_TABLE = "alembic_version"
ROWS_AT_ONCE = 1000


def back_up(settings: Settings, target: Path) -> int:
    """Copies one consistent moment of a service that may be running. Returns the number of rows."""
    if target.exists():
        raise InvalidError(f"{target} exists already. Choose another name.")
    with _opened(settings) as database, _scratch(target.parent) as (backup, file):
        if database.is_sqlite and not Path(database.url.database or "").exists():
            raise InvalidError(f"There is no database at {database.url.database}. Name the data folder with --data.")
        with database.engine.connect() as source:
            if not database.is_sqlite:
                source.execution_options(isolation_level="REPEATABLE READ")
            # The source's own revision, so that a newer kernwatch can back up before it upgrades.
            backup.migrate(_revision(source, "The database"))
            with backup.engine.begin() as connection:
                rows = _copy(source, connection, _tables(connection))
        backup.engine.dispose()  # closing the last connection folds SQLite's log into its file
        with file.open("rb") as finished:
            os.fsync(finished.fileno())
        file.rename(target)
    return rows


def restore(settings: Settings, source: Path) -> int:
    """Fills a database that no service has used yet, all or nothing. Returns the number of rows."""
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _scratch(settings.data_dir) as (backup, file), _opened(settings) as database:
        shutil.copyfile(source, file)
        _check(backup, source)
        backup.keys = database.keys  # An older backup's secrets are encrypted on the way.
        backup.migrate()
        database.migrate()
        with backup.engine.connect() as connection, database.write() as session:
            tables, target = _tables(connection), session.connection()
            if any(target.scalar(select(1).select_from(each).limit(1)) for each in tables):
                raise InvalidError("The database is in use. Restore into a new database or a new data folder.")
            rows = _copy(connection, target, tables)
            if not database.is_sqlite:
                _advance_sequences(target, tables)
    return rows


@contextmanager
def _opened(settings: Settings) -> Iterator[Database]:
    database = Database(settings)
    try:
        yield database
    finally:
        database.engine.dispose()


@contextmanager
def _scratch(parent: Path) -> Iterator[tuple[Database, Path]]:
    """A SQLite database in a private temporary folder, and its file."""
    with (
        tempfile.TemporaryDirectory(dir=parent) as name,
        _opened(Settings(data_dir=Path(name), database_url=None)) as scratch,
    ):
        file = Path(scratch.url.database or "")
        file.touch(mode=0o600)
        yield scratch, file


def _revision(connection: Connection, what: str) -> str:
    if not inspect(connection).has_table(VERSION_TABLE):
        raise InvalidError(f"{what} holds no kernwatch tables.")
    return str(connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")))


def _check(backup: Database, name: Path) -> None:
    try:
        with backup.engine.connect() as connection:
            verdict = connection.scalar(text("PRAGMA integrity_check(1)"))
            _revision(connection, str(name))
    except DatabaseError as error:
        verdict = error.orig
    if verdict != "ok":
        raise InvalidError(f"{name} is damaged, or is not a kernwatch backup: {verdict}.")


def _tables(backup: Connection) -> list[Table]:
    """Parents before the tables that refer to them."""
    metadata = MetaData()
    metadata.reflect(backup)
    return [each for each in metadata.sorted_tables if each.name != VERSION_TABLE]


def _copy(source: Connection, target: Connection, tables: list[Table]) -> int:
    for connection in (source, target):
        if connection.dialect.name == "postgresql":
            connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
    count = 0
    for each in tables:
        # JSON goes as its text, which keeps the order of keys and tells a JSON null from a missing value.
        as_text = {field.name for field in each.columns if isinstance(field.type, JSON)}
        read = select(*(cast(field, Text).label(field.name) if field.name in as_text else field for field in each.c))
        # Left untyped, an integer escapes the cast to 32 bits that SQLite's INTEGER would earn it in PostgreSQL.
        types = {field.name: None if isinstance(field.type, JSON | Integer) else field.type for field in each.c}
        write = table(each.name, *(column(name, kind) for name, kind in types.items()))
        rows = source.execute(read.order_by(*each.primary_key), execution_options={"yield_per": ROWS_AT_ONCE})
        for batch in rows.mappings().partitions(ROWS_AT_ONCE):
            target.execute(write.insert(), [dict(row) for row in batch])
            count += len(batch)
    return count


def _advance_sequences(connection: Connection, tables: list[Table]) -> None:
    for each in tables:
        for key in each.primary_key:
            if sequence := connection.scalar(select(func.pg_get_serial_sequence(each.name, key.name))):
                connection.execute(select(func.setval(sequence, func.max(key))))

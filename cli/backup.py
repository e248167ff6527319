"""`kernwatch backup` and `kernwatch restore`. Both open the database that `serve` would."""

from pathlib import Path
from typing import Annotated

import typer

from kernwatch.cli.data_folder import Data, find
from kernwatch.cli.errors import refuse, service_errors, validated


def backup(file: Annotated[Path, typer.Argument(help="The file to make.")], data: Data = None) -> None:
    """Copy the service's database to one file. The service may be running."""
    if not file.parent.is_dir():
        refuse(f"there is no folder {file.parent}")
    with service_errors():
        from kernwatch.service.settings import Settings
        from kernwatch.service.store.backup import back_up

        settings = validated(Settings, data_dir=find(data))
        rows = back_up(settings, file)
    typer.echo(f"Wrote {rows:,} rows to {file}")
    if settings.secret_key or settings.secret_key_file.exists():
        key = "KERNWATCH_SECRET_KEY" if settings.secret_key else settings.secret_key_file
        typer.echo(f"Its passwords and webhooks can be restored only with the key in {key}. Keep that elsewhere.")


def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="From `kernwatch backup`.")],
    data: Data = None,
) -> None:
    """Fill a new database from a backup. Either may be SQLite or PostgreSQL."""
    with service_errors():
        from kernwatch.service.settings import Settings
        from kernwatch.service.store.backup import restore

        rows = restore(validated(Settings, data_dir=find(data)), file)
    typer.echo(f"Restored {rows:,} rows from {file}")

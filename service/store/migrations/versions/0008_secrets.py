"""Encrypts the passwords in projects' addresses, and alert webhooks' addresses and secrets."""

import re

import sqlalchemy as sa
from alembic import context, op

revision = "0008"
down_revision = "0007"

projects = sa.table(
    "projects",
    sa.column("id"),
    sa.column("repository"),
    sa.column("submodules_from", sa.JSON()),
    sa.column("passwords", sa.JSON()),
)
webhooks = sa.table("alert_webhooks", sa.column("project_id"), sa.column("url"), sa.column("secret"))


def _plain(address: str) -> str:
    return re.sub(r"^(https?://)[^/\s]*@", r"\1", address)


def _seal(secret: str) -> str:
    return str(context.config.attributes["keys"]().seal(secret))


def _sealed(addresses: list[str]) -> dict[str, str]:
    return {_plain(address): _seal(address) for address in addresses if _plain(address) != address}


def upgrade() -> None:
    op.add_column("projects", sa.Column("passwords", sa.JSON(), nullable=False, server_default="{}"))
    connection = op.get_bind()
    for row in connection.execute(sa.select(projects)).all():
        passwords = {"repository": _sealed([row.repository or ""]), "submodules_from": _sealed(row.submodules_from)}
        if any(passwords.values()):
            connection.execute(
                projects.update()
                .where(projects.c.id == row.id)
                .values(
                    repository=row.repository and _plain(row.repository),
                    submodules_from=[_plain(address) for address in row.submodules_from],
                    passwords=passwords,
                )
            )
    for row in connection.execute(sa.select(webhooks)).all():
        connection.execute(
            webhooks.update()
            .where(webhooks.c.project_id == row.project_id)
            .values(url=_seal(row.url), secret=row.secret and _seal(row.secret))
        )

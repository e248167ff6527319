"""The protocol that each worker speaks, and the one that each task needs."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    for table in ("workers", "tasks"):
        op.add_column(table, sa.Column("protocol", ID, nullable=False, server_default="1"))

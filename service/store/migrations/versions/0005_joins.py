"""Joined series and devices, stated directions, the levels of a step, and bisections of failures."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _child_of(table: str, column: str, parent: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [parent], name=op.f(f"fk_{table}_{column}"), ondelete="CASCADE")


def upgrade() -> None:
    op.create_table(
        "series_aliases",
        sa.Column("project_id", ID, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("series_id", ID, nullable=False),
        _child_of("series_aliases", "project_id", "projects.id"),
        _child_of("series_aliases", "series_id", "series.id"),
        sa.PrimaryKeyConstraint("project_id", "key", name=op.f("pk_series_aliases")),
    )
    op.create_index(op.f("ix_series_aliases_series_id"), "series_aliases", ["series_id"])
    op.create_table(
        "device_renames",
        sa.Column("project_id", ID, nullable=False),
        sa.Column("old", sa.Text(), nullable=False),
        sa.Column("new", sa.Text(), nullable=False),
        _child_of("device_renames", "project_id", "projects.id"),
        sa.PrimaryKeyConstraint("project_id", "old", name=op.f("pk_device_renames")),
    )
    op.add_column("series", sa.Column("direction_stated", sa.Boolean(), nullable=False, server_default=sa.false()))
    # Nothing recorded which directions were stated. Only "lower" for a unit not known as a rate can be a wrong guess.
    op.execute(
        "UPDATE series SET direction_stated = TRUE "
        "WHERE higher_is_better OR metric = 'throughput' OR substr(unit, length(unit) - 1) = '/s'"
    )
    op.add_column("alerts", sa.Column("before", sa.Double(), nullable=True))
    op.add_column("alerts", sa.Column("after", sa.Double(), nullable=True))
    op.add_column("bisections", sa.Column("kind", sa.Text(), nullable=False, server_default="change"))

"""Pools of workers that a scheduler starts on demand."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("workers", sa.Column("pool", sa.Text()))
    op.create_table(
        "pools",
        sa.Column("id", ID, primary_key=True),
        sa.Column("token_id", ID, sa.ForeignKey("tokens.id", ondelete="CASCADE"), nullable=False),
        sa.Column("project_id", ID, sa.ForeignKey("projects.id", ondelete="CASCADE")),
        sa.Column("digest", sa.Text()),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("name", "message")),
        *(sa.Column(name, sa.DateTime(), nullable=False) for name in ("seen_at", "online_until")),
        *(sa.Column(name, ID, nullable=False) for name in ("pending", "running", "protocol")),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("failing", "sandboxed")),
        *(
            sa.Column(name, sa.JSON(), nullable=False)
            for name in ("backends", "patterns", "labels", "devices", "former")
        ),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_pools_token_id_name", "pools", ["token_id", "name"], unique=True)

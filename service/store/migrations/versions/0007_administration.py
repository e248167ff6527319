"""Draining a worker, and how a link's deliveries and writes last went."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("workers", sa.Column("draining", sa.Boolean(), nullable=False, server_default=sa.false()))
    for name in ("delivered_at", "refused_at", "published_at", "publish_failed_at"):
        op.add_column("links", sa.Column(name, sa.DateTime()))
    for name in ("refusal", "publish_problem"):
        op.add_column("links", sa.Column(name, sa.Text()))

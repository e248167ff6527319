"""The name of each model of device."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "device_names",
        sa.Column("scope", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("backend", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("scope", "backend", "model", name=op.f("pk_device_names")),
    )
    op.create_index(
        op.f("ix_device_names_scope_backend_name"), "device_names", ["scope", "backend", "name"], unique=True
    )

"""The entries of merge queues, and one status for pull requests that share a head."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "queue_entries",
        sa.Column("project_id", ID, nullable=False),
        sa.Column("head", sa.Text(), nullable=False),
        sa.Column("number", ID, nullable=False),
        sa.Column("job_id", ID),
        sa.Column("problem", sa.Text()),
        sa.Column("status_digest", sa.Text()),
        sa.PrimaryKeyConstraint("project_id", "head", name=op.f("pk_queue_entries")),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_queue_entries_job_id"), ondelete="SET NULL"),
        sa.ForeignKeyConstraint(
            ["project_id"], ["links.project_id"], name=op.f("fk_queue_entries_project_id"), ondelete="CASCADE"
        ),
    )
    op.create_index(op.f("ix_queue_entries_job_id"), "queue_entries", ["job_id"])
    op.create_index(op.f("ix_pulls_project_id_head"), "pulls", ["project_id", "head"])
    # Each of these may have overwritten what another sent. Without a digest, the poll sends the status again.
    op.execute(
        "UPDATE pulls SET status_digest = NULL WHERE EXISTS (SELECT 1 FROM pulls AS other "
        "WHERE other.project_id = pulls.project_id AND other.head = pulls.head AND other.number <> pulls.number)"
    )

"""Links, pull requests and their commands."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _child_of(table: str, parent: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["project_id"], [parent], name=op.f(f"fk_{table}_project_id"), ondelete="CASCADE")


def upgrade() -> None:
    op.create_table(
        "links",
        sa.Column("project_id", ID, nullable=False),
        sa.Column("forge", sa.Text(), nullable=False),
        sa.Column("repository", sa.Text(), nullable=False),
        sa.Column("request", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("polled_at", sa.DateTime(), nullable=False),
        sa.Column("problem", sa.Text()),
        sa.Column("problem_at", sa.DateTime()),
        sa.PrimaryKeyConstraint("project_id", name=op.f("pk_links")),
        _child_of("links", "projects.id"),
    )
    op.create_table(
        "pulls",
        sa.Column("project_id", ID, nullable=False),
        sa.Column("number", ID, nullable=False),
        sa.Column("head", sa.Text(), nullable=False),
        sa.Column("base_branch", sa.Text(), nullable=False),
        sa.Column("open", sa.Boolean(), nullable=False),
        sa.Column("draft", sa.Boolean(), nullable=False),
        sa.Column("fork", sa.Boolean(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=False),
        sa.Column("checked_at", sa.DateTime(), nullable=False),
        sa.Column("approved", sa.Text()),
        sa.Column("round_for", sa.Text()),
        sa.Column("job_id", ID),
        sa.Column("partial_job_ids", sa.JSON(), nullable=False),
        sa.Column("problem", sa.Text()),
        sa.Column("accepted_by", sa.Text()),
        sa.Column("accepted_reason", sa.Text()),
        sa.Column("reply", sa.Text()),
        sa.Column("comment_id", ID),
        sa.Column("comment_digest", sa.Text()),
        sa.Column("status_digest", sa.Text()),
        sa.PrimaryKeyConstraint("project_id", "number", name=op.f("pk_pulls")),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_pulls_job_id"), ondelete="SET NULL"),
        _child_of("pulls", "links.project_id"),
    )
    op.create_index(op.f("ix_pulls_job_id"), "pulls", ["job_id"])
    op.create_table(
        "pull_commands",
        sa.Column("project_id", ID, nullable=False),
        sa.Column("comment_id", ID, nullable=False),
        sa.Column("number", ID, nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("done", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("project_id", "comment_id", name=op.f("pk_pull_commands")),
        _child_of("pull_commands", "links.project_id"),
    )
    op.create_index(op.f("ix_pull_commands_project_id_number"), "pull_commands", ["project_id", "number"])

"""Commits, branches, series, measurements, alerts, failures and bisections."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "alert_webhooks",
        sa.Column("project_id", ID, nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("secret", sa.Text(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name=op.f("fk_alert_webhooks_project_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("project_id", name=op.f("pk_alert_webhooks")),
    )
    op.create_table(
        "branches",
        sa.Column("id", ID, nullable=False),
        sa.Column("project_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("is_default", sa.Boolean(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("poll", sa.Boolean(), nullable=False),
        sa.Column("tip", sa.Text(), nullable=True),
        sa.Column("pinned_position", ID, nullable=True),
        sa.Column("fetched_at", sa.DateTime(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name=op.f("fk_branches_project_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_branches")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_branches_project_id_name"), "branches", ["project_id", "name"], unique=True)
    op.create_table(
        "commits",
        sa.Column("project_id", ID, nullable=False),
        sa.Column("position", ID, nullable=False),
        sa.Column("serial", ID, nullable=False),
        sa.Column("sha", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("timestamp", sa.Double(), nullable=False),
        sa.Column("in_git", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name=op.f("fk_commits_project_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("project_id", "position", name=op.f("pk_commits")),
        sqlite_with_rowid=False,
    )
    op.create_index(op.f("ix_commits_project_id_serial"), "commits", ["project_id", "serial"], unique=True)
    op.create_index(op.f("ix_commits_project_id_sha"), "commits", ["project_id", "sha"], unique=True)
    op.create_table(
        "renames",
        sa.Column("project_id", ID, nullable=False),
        sa.Column("old", sa.Text(), nullable=False),
        sa.Column("new", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name=op.f("fk_renames_project_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("project_id", "old", name=op.f("pk_renames")),
    )
    op.create_table(
        "series",
        sa.Column("id", ID, nullable=False),
        sa.Column("project_id", ID, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("benchmark", sa.Text(), nullable=False),
        sa.Column("case", sa.JSON(), nullable=False),
        sa.Column("variant", sa.JSON(), nullable=False),
        sa.Column("backend", sa.Text(), nullable=True),
        sa.Column("device", sa.Text(), nullable=False),
        sa.Column("cache", sa.Text(), nullable=False),
        sa.Column("metric", sa.Text(), nullable=False),
        sa.Column("unit", sa.Text(), nullable=False),
        sa.Column("higher_is_better", sa.Boolean(), nullable=False),
        sa.Column("stale_since", ID, nullable=True),
        sa.Column("stale_until", ID, nullable=True),
        sa.Column("stale_at", sa.DateTime(), nullable=True),
        sa.Column("version", ID, nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name=op.f("fk_series_project_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_series")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_series_project_id_benchmark"), "series", ["project_id", "benchmark"], unique=False)
    op.create_index(op.f("ix_series_project_id_id"), "series", ["project_id", "id"], unique=False)
    op.create_index(op.f("ix_series_project_id_key"), "series", ["project_id", "key"], unique=True)
    op.create_index(op.f("ix_series_stale_at"), "series", ["stale_at"], unique=False)
    op.create_table(
        "bisections",
        sa.Column("id", ID, nullable=False),
        sa.Column("project_id", ID, nullable=False),
        sa.Column("series_id", ID, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=True),
        sa.Column("good", sa.Text(), nullable=False),
        sa.Column("bad", sa.Text(), nullable=False),
        sa.Column("commits", ID, nullable=False),
        sa.Column("change", sa.Double(), nullable=True),
        sa.Column("last_good", sa.Text(), nullable=False),
        sa.Column("first_bad", sa.Text(), nullable=False),
        sa.Column("remaining", ID, nullable=False),
        sa.Column("steps", sa.JSON(), nullable=False),
        sa.Column("scope", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("ended_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name=op.f("fk_bisections_project_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["series_id"], ["series.id"], name=op.f("fk_bisections_series_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_bisections")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_bisections_project_id_id"), "bisections", ["project_id", "id"], unique=False)
    op.create_index(op.f("ix_bisections_series_id"), "bisections", ["series_id"], unique=False)
    op.create_table(
        "branch_commits",
        sa.Column("branch_id", ID, nullable=False),
        sa.Column("position", ID, nullable=False),
        sa.Column("ordered", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["branch_id"], ["branches.id"], name=op.f("fk_branch_commits_branch_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("branch_id", "position", name=op.f("pk_branch_commits")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "imported_samples",
        sa.Column("series_id", ID, nullable=False),
        sa.Column("position", ID, nullable=False),
        sa.Column("run", ID, nullable=False),
        sa.Column("stored_at", sa.DateTime(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["series_id"], ["series.id"], name=op.f("fk_imported_samples_series_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("series_id", "position", "run", name=op.f("pk_imported_samples")),
    )
    op.create_index(op.f("ix_imported_samples_stored_at"), "imported_samples", ["stored_at"], unique=False)
    op.create_table(
        "measurements",
        sa.Column("series_id", ID, nullable=False),
        sa.Column("position", ID, nullable=False),
        sa.Column("run", ID, nullable=False),
        sa.Column("timestamp", sa.Double(), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=True),
        sa.Column("low", sa.Double(), nullable=True),
        sa.Column("high", sa.Double(), nullable=True),
        sa.Column("driver", sa.Text(), nullable=True),
        sa.Column("compiler", sa.Text(), nullable=True),
        sa.Column("workload", sa.Text(), nullable=True),
        sa.Column("job_id", ID, nullable=True),
        sa.Column("result_id", ID, nullable=True),
        sa.Column("base_position", ID, nullable=True),
        sa.Column("shift", sa.Double(), nullable=True),
        sa.Column("variance", sa.Double(), nullable=True),
        sa.Column("verdict", sa.Text(), nullable=True),
        sa.Column("threshold", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["series_id"], ["series.id"], name=op.f("fk_measurements_series_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("series_id", "position", "run", name=op.f("pk_measurements")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "series_heads",
        sa.Column("branch_id", ID, nullable=False),
        sa.Column("series_id", ID, nullable=False),
        sa.Column("position", ID, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("latest", sa.Double(), nullable=False),
        sa.Column("paired", sa.Boolean(), nullable=False),
        sa.Column("recent_change", sa.Double(), nullable=True),
        sa.Column("recent_verdict", sa.Text(), nullable=True),
        sa.Column("noise", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["branch_id"], ["branches.id"], name=op.f("fk_series_heads_branch_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["series_id"], ["series.id"], name=op.f("fk_series_heads_series_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("branch_id", "series_id", name=op.f("pk_series_heads")),
        sqlite_with_rowid=False,
    )
    op.create_index(op.f("ix_series_heads_series_id"), "series_heads", ["series_id"], unique=False)
    op.create_table(
        "alerts",
        sa.Column("id", ID, nullable=False),
        sa.Column("project_id", ID, nullable=False),
        sa.Column("branch_id", ID, nullable=False),
        sa.Column("series_id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("base_position", ID, nullable=False),
        sa.Column("position", ID, nullable=False),
        sa.Column("shift", sa.Double(), nullable=False),
        sa.Column("variance", sa.Double(), nullable=False),
        sa.Column("threshold", sa.Double(), nullable=False),
        sa.Column("job_id", ID, nullable=True),
        sa.Column("slowdown", sa.Double(), nullable=False),
        sa.Column("commits", ID, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("triage", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=True),
        sa.Column("ended", sa.Boolean(), nullable=False),
        sa.Column("closed_position", ID, nullable=True),
        sa.Column("bisection_id", ID, nullable=True),
        sa.Column("announced", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["bisection_id"], ["bisections.id"], name=op.f("fk_alerts_bisection_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(["branch_id"], ["branches.id"], name=op.f("fk_alerts_branch_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name=op.f("fk_alerts_project_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["series_id"], ["series.id"], name=op.f("fk_alerts_series_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_alerts")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_alerts_project_id_announced"), "alerts", ["project_id", "announced"], unique=False)
    op.create_index(op.f("ix_alerts_project_id_id"), "alerts", ["project_id", "id"], unique=False)
    op.create_index(op.f("ix_alerts_project_id_position"), "alerts", ["project_id", "position"], unique=False)
    op.create_index(op.f("ix_alerts_project_id_slowdown_id"), "alerts", ["project_id", "slowdown", "id"], unique=False)
    op.create_index(
        op.f("ix_alerts_project_id_state_slowdown_id"),
        "alerts",
        ["project_id", "state", "slowdown", "id"],
        unique=False,
    )
    op.create_index(op.f("ix_alerts_series_id_position"), "alerts", ["series_id", "position"], unique=False)
    op.create_table(
        "failures",
        sa.Column("id", ID, nullable=False),
        sa.Column("project_id", ID, nullable=False),
        sa.Column("branch_id", ID, nullable=False),
        sa.Column("series_id", ID, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("base_position", ID, nullable=True),
        sa.Column("position", ID, nullable=False),
        sa.Column("job_id", ID, nullable=True),
        sa.Column("commits", ID, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("triage", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=True),
        sa.Column("ended", sa.Boolean(), nullable=False),
        sa.Column("closed_position", ID, nullable=True),
        sa.Column("announced", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["branch_id"], ["branches.id"], name=op.f("fk_failures_branch_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name=op.f("fk_failures_project_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["series_id"], ["series.id"], name=op.f("fk_failures_series_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_failures")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_failures_project_id_id"), "failures", ["project_id", "id"], unique=False)
    op.create_index(op.f("ix_failures_project_id_position"), "failures", ["project_id", "position"], unique=False)
    op.create_index(op.f("ix_failures_project_id_state_id"), "failures", ["project_id", "state", "id"], unique=False)
    op.create_index(op.f("ix_failures_series_id_position"), "failures", ["series_id", "position"], unique=False)

"""A long synthetic history, written by SQL in bulk, for the benchmarks of the history and the dashboard."""

import hashlib
import math
import time

from sqlalchemy import insert, text

from kernwatch.service.history.alerts.updating import update_alerts
from kernwatch.service.history.commits import NewCommit, add_commits, batches, default_branch
from kernwatch.service.history.series.identity import Identity, ensure_series, mark_stale
from kernwatch.service.history.tables import Alert

DEVICES = (("c", "Synthetic CPU"), ("opencl", "Synthetic GPU"))
STEP = 0.05
# Commits between two steps of one series. They go up and down in turn.
PERIOD = 700
VARIANCE = 1e-6
COMMITS_PER_INSERT = 1000

# `phase` says where the series is between its steps, and `noise` is a hash, spread evenly over ±1.
MEASUREMENTS = f"""
INSERT INTO measurements (series_id, position, run, status, value, low, high, driver, compiler, workload,
                          base_position, shift, variance, verdict, threshold)
SELECT id, position, 1, 'ok', level * (1 + noise / 100), level * 0.98, level * 1.02, '1.0', 'cc 1.0', 'w',
       parent, CASE WHEN parent IS NULL THEN NULL WHEN phase = 0 THEN -:shift WHEN phase = {PERIOD} THEN :shift
                    ELSE noise / 1000 END,
       {VARIANCE}, CASE WHEN phase = 0 THEN 'faster' WHEN phase = {PERIOD} THEN 'slower' ELSE 'same' END, 0.01
FROM (
    SELECT id, position, parent, phase,
           (1000 + id * 37 % 9000) * CASE WHEN phase >= {PERIOD} THEN {1 + STEP} ELSE 1 END AS level,
           CAST(hash * hash % 1000003 % 2001 - 1000 AS DOUBLE PRECISION) / 1000 AS noise
    FROM (
        SELECT s.id, c.position, c.parent, (c.serial + s.id * 31) % {2 * PERIOD} AS phase,
               (c.serial * 2654435761 + s.id * 40503) % 1000003 AS hash
        FROM {{pairs}} WHERE s.project_id = :project AND c.serial BETWEEN :first AND :last
    ) AS pairs
) AS levels
"""


def identities(count, devices=DEVICES):
    """Each benchmark has five cases and two variants on every device."""
    per_benchmark = 10 * len(devices)
    return [
        Identity(
            benchmark=f"kernel_{at // per_benchmark:03}",
            case={"n": 1024 << at % 5},
            variant={"unroll": 1 + at // 5 % 2 * 3},
            backend=backend,
            device=device,
            cache="warm",
            metric="time",
            unit="ns",
            higher_is_better=False,
        )
        for at in range(count)
        for backend, device in [devices[at // 10 % len(devices)]]
    ]


def seed(service, project, series=500, commits=2000, devices=DEVICES):
    """Fills an empty project with paired measurements, an hour apart until yesterday, and their alerts.

    Gives the series' ids and the commits' hashes, oldest first.
    """
    start = time.time() - 86_400 - 3600 * commits
    shas = [hashlib.sha1(f"{project.name} {at}".encode()).hexdigest() for at in range(commits)]
    line = [NewCommit(sha, f"Synthetic change {at}", start + 3600 * at) for at, sha in enumerate(shas)]
    with service.database.write() as session:
        branch = default_branch(session, project.id)
        positions = [at for batch in batches(line, 5000) for at in add_commits(session, branch, batch).values()]
        series_ids = ensure_series(session, project.id, identities(series, devices))
    _insert_measurements(service, project, commits)
    alerts = [alert for series_id in series_ids for alert in _alerts(series_id, positions)]
    with service.database.write() as session:
        if alerts:
            session.execute(insert(Alert).values(project_id=project.id, branch_id=branch.id), alerts)
        mark_stale(session, series_ids, positions[-1], positions[-1])
    if not service.database.is_sqlite:
        with service.database.write() as session:
            session.execute(text("ANALYZE"))
    update_alerts(service, project.id, series_ids)
    return series_ids, shas


def _insert_measurements(service, project, commits):
    """A few commits at a time, so that PostgreSQL scatters each series over its pages as real use would."""
    line = """(SELECT position, serial, lag(position) OVER (ORDER BY serial) AS parent FROM commits
               WHERE project_id = :project AND serial BETWEEN :first - 1 AND :last) AS c"""
    sqlite = service.database.is_sqlite
    # SQLite keeps a series together by itself, and is far quicker when filled in that order.
    size = commits if sqlite else COMMITS_PER_INSERT
    statement = MEASUREMENTS.format(pairs=f"series AS s CROSS JOIN {line}") + ("" if sqlite else "ORDER BY position")
    for first in range(1, commits + 1, size):
        with service.database.write() as session:
            if not sqlite:
                session.execute(text("SET LOCAL session_replication_role = replica"))  # Skips foreign-key checks.
                session.execute(text("SET LOCAL work_mem = '256MB'"))
            bounds = {"project": project.id, "first": first, "last": first + size - 1}
            session.execute(text(statement), bounds | {"shift": math.log1p(STEP)})


def _alerts(series_id, positions):
    steps = [at for at in range(-(series_id * 31 + 1) % PERIOD, len(positions), PERIOD) if at]
    for at in steps:
        shift = math.log1p(STEP) * (1 if (at + 1 + series_id * 31) % (2 * PERIOD) else -1)
        finding = {"kind": "paired", "shift": shift, "slowdown": shift, "variance": VARIANCE, "threshold": 0.01}
        yield finding | {
            "series_id": series_id,
            "base_position": positions[at - 1],
            "position": positions[at],
            "commits": 1,
        }

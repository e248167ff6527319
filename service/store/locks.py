"""The order in which a transaction locks rows, which keeps PostgreSQL from deadlocking:

    a project, then workers, then tasks, then jobs, then pools

Rows of one table are locked by rising id. A transaction may leave out any step, and may take a row out of turn only
with `skip_locked`, which never waits. A running attempt is changed under its task's lock. A job's tasks and log lines
are added under the job's lock. SQLite has one writer at a time, and ignores all of this.
"""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from kernwatch.service.errors import NotFoundError
from kernwatch.service.store.tables import Attempt, Job, Pool, Task, Worker


def lock_rows(
    session: Session, table: type[Worker | Task | Job | Pool], *where: ColumnElement[bool]
) -> Sequence[object]:
    return session.scalars(select(table.id).where(*where).order_by(table.id).with_for_update(key_share=True)).all()


def lock_task(session: Session, attempt: Attempt) -> Task | None:
    """Also reads the attempt again, since it may have ended while this waited. None if its project was deleted."""
    if task := session.get(Task, attempt.task_id, with_for_update={"key_share": True}):
        session.refresh(attempt)
    return task


def lock_job(session: Session, job_id: int) -> Job:
    """After this, the transaction must wait for no task."""
    job = session.get(Job, job_id, with_for_update={"key_share": True}, populate_existing=True)
    if job is None:
        raise NotFoundError(f"There is no job {job_id}.")
    return job


def lock_tasks_and_jobs(session: Session, jobs: ColumnElement[bool]) -> None:
    """Locks the jobs that match, and all their tasks that are not done."""
    tasks = Task.job_id.in_(select(Job.id).where(jobs)), Task.state != "done"
    while True:
        with session.begin_nested() as savepoint:
            locked = lock_rows(session, Task, *tasks)
            lock_rows(session, Job, jobs)
            if set(session.scalars(select(Task.id).where(*tasks))) <= set(locked):
                return
            # A job got its tasks between the two locks. Let go of it, and start again.
            savepoint.rollback()

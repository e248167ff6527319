from sqlalchemy import update

from kernwatch.service.jobs import old_logs
from kernwatch.service.jobs.lifecycle import log
from kernwatch.service.store.tables import Job, now


def test_only_the_logs_of_jobs_that_ended_long_ago_are_deleted(live, repository, monkeypatch):
    project, worker = live.project(repository), live.worker()
    old, recent = live.submit(project), live.submit(project)
    worker.drain()
    live.wait(old), live.wait(recent), live.settle()
    jobs = old, recent, live.submit(project)
    with live.service.database.write() as session:
        for job_id in jobs * 5:
            log(session, session.get_one(Job, job_id), "a line")
        session.execute(update(Job).where(Job.id.in_(jobs)).values(created_at=now(-99 * 86_400)))
        session.execute(update(Job).where(Job.id == old).values(ended_at=now(-31 * 86_400)))
        session.execute(update(Job).where(Job.id == recent).values(ended_at=now(-29 * 86_400)))

    def pruned():
        old_logs.prune_logs(live.service)
        return [live.api.get(f"/jobs/{job_id}/logs").json()["items"] for job_id in jobs]

    before, report = pruned(), live.report(old)
    assert all(len(lines) >= 5 for lines in before) and report.results
    monkeypatch.setattr(live.service.settings, "keep_logs_days", 30)
    monkeypatch.setattr(old_logs, "BATCH", 2)
    after = pruned()
    assert [line["text"] for line in after[0]] == [old_logs.DELETED]
    assert (after[1:], live.report(old), pruned()) == (before[1:], report, after)

"""What a job makes of its two commits and its filter."""

from tests.repositories import scale_benchmark


def test_a_report_says_when_base_is_no_ancestor_of_head(live, repository):
    project = live.project(repository)
    assert live.report(live.submit(project, "HEAD", base="HEAD~1")).notes == []
    (note,) = live.report(live.submit(project, "HEAD~1", base="HEAD")).notes
    assert "no ancestor of head" in note
    assert repository.git("rev-parse", "HEAD~1")[:10] in note


def test_a_filter_makes_no_task_for_another_benchmark(live, repository):
    repository.commit(scale_benchmark("b") | scale_benchmark("c"))
    worker = live.worker()
    job = live.submit(live.project(repository), options={"benchmarks": ["b"]})
    task = worker.claim()
    worker.complete(task)
    assert (task.folders.head, live.job(job)["state"]) == ("b", "done")

from tests.service.simulated import result


def test_a_job_goes_from_submission_to_report(live, repository):
    samples = {"samples_ns": [1.5, 2.5], "base_samples_ns": [1.0, 2.0], "block_sizes": [2], "code_diff": "-a\n+µ"}
    worker = live.worker(lambda task: [result(task, verdict="slower", change=0.5, **samples)])
    job_id = live.submit(live.project(repository), "HEAD", base="HEAD~1")
    assert live.job(job_id)["state"] == "queued"

    task = worker.claim()
    assert live.job(job_id)["state"] == "running"
    assert b"40 * 500" in worker.files(task, task.head)["scale/scale.c"]
    assert b"20 * 500" in worker.files(task, task.base)["scale/scale.c"]
    worker.complete(task)

    job = live.job(job_id)
    assert (job["state"], job["progress"]["done"]) == ("done", 1)
    report = live.report(job_id)
    assert report.results == worker.measure(task)
    assert (report.head.sha, report.base.subject) == (repository.git("rev-parse", "HEAD"), "Add scale")
    assert (report.devices, report.gaps) == ([task.device], [])
    [summary] = live.report(job_id, samples=False, diffs=False).results
    assert (summary.change, summary.samples_ns, summary.code_diff) == (0.5, [], None)
    live.settle()

from concurrent.futures import ThreadPoolExecutor

import pytest

from kernwatch.reports.models import Ceilings
from kernwatch.service.fleet.attempts import MAX_LOG_LINES
from kernwatch.service.jobs.lifecycle import submit_job
from kernwatch.service.jobs.requests import JobRequest
from tests.repositories import scale_benchmark
from tests.service.live import wait_for
from tests.service.simulated import CPU, GPU, result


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


def three_benchmarks(repository):
    repository.commit(scale_benchmark("b") | scale_benchmark("c"))
    return repository


def test_a_task_is_one_folder_on_one_device_model(live, repository):
    twins = [live.worker(devices=[CPU, GPU]), live.worker(devices=[CPU])]
    job_id = live.submit(live.project(three_benchmarks(repository)), options={"threshold": 5})

    first, second = (worker.claim() for worker in twins)
    assert first.folders != second.folders
    assert (first.share, first.options.threshold, first.base) == (1 / 6, 5, None)
    twins[0].complete(first)
    twins[1].complete(second)
    assert len(live.report(job_id).results) == 2
    twins[0].drain()
    measured = sorted((each.benchmark, each.backend) for each in live.report(job_id).results)
    assert measured == [(name, backend) for name in ("b", "c", "scale") for backend in ("c", "cuda")]


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"backends": ["cuda"]}, ["cuda"]),
        ({"devices": ["cpu"]}, ["c"]),
        ({"devices": ["sim*gpu"]}, ["cuda"]),
        ({"labels": ["quiet"]}, ["cuda"]),
        ({"backends": None}, ["c", "cuda"]),
    ],
)
def test_a_job_chooses_its_devices(live, repository, choice, expected):
    workers = [live.worker(devices=[CPU]), live.worker(devices=[GPU], labels=["quiet", "lab"])]
    job_id = live.submit(live.project(repository), **choice)
    assert [task.device.backend for worker in workers for task in worker.drain()] == expected
    assert live.job(job_id)["state"] == "done"


@pytest.mark.parametrize(
    ("choice", "unfit"), [({"labels": ["quiet"]}, {"labels": ["lab"]}), ({"trusted": False}, {"sandboxed": False})]
)
def test_an_identical_device_on_an_unfit_worker_gets_nothing(live, repository, choice, unfit):
    fit, other = live.worker(labels=["quiet"]), live.worker(**unfit)
    live.submit(live.project(repository), **choice)
    assert other.claim() is None
    assert fit.claim().trusted == choice.get("trusted", True)


def test_a_backfill_holds_up_a_pull_request_for_one_task(live, repository):
    worker = live.worker()
    project = live.project_row(live.project(three_benchmarks(repository)))
    backfill = submit_job(live.service, project, JobRequest(head="main"), purpose="history")
    running = worker.claim()
    pull = submit_job(live.service, project, JobRequest(head="main"), purpose="pull_request")
    worker.complete(running)
    assert [task.job for task in worker.drain()] == [pull.id] * 3 + [backfill.id] * 2


def test_an_idempotency_key_starts_one_job(live, repository):
    project = live.project(repository)
    with ThreadPoolExecutor(4) as pool:
        [job_id] = set(pool.map(lambda _: live.submit(project, idempotency_key="build-7"), range(4)))
    path, header = f"/projects/{project}/jobs", {"Idempotency-Key": "build-7"}
    assert live.api.post(path, json={"head": "main"}, headers=header).json()["id"] == job_id
    assert live.api.post(path, json={"head": "main~1"}, headers=header).status_code == 409
    assert len(live.api.get(path).json()["items"]) == 1


def test_cancel_keeps_results_and_retry_runs_only_the_rest(live, repository):
    worker = live.worker()
    job_id = live.submit(live.project(three_benchmarks(repository)))
    worker.complete(worker.claim())
    running = worker.claim()
    assert live.api.post(f"/jobs/{job_id}/retry").status_code == 409

    assert live.api.post(f"/jobs/{job_id}/cancel").json()["state"] == "cancelled"
    assert worker.send(running, "heartbeat").json() == {"cancel": True}
    assert worker.claim() is None
    report = live.report(job_id)
    assert len(report.results) == 1
    assert "2 of 3 tasks did not finish" in report.gaps[0].reason

    assert live.api.post(f"/jobs/{job_id}/retry").json()["state"] == "queued"
    assert len(worker.drain()) == 2
    report = live.report(job_id)
    assert (live.job(job_id)["state"], len(report.results), report.gaps) == ("done", 3, [])
    assert live.api.post(f"/jobs/{job_id}/cancel").json()["state"] == "done"


def test_progress_and_logs(live, repository):
    worker = live.worker(name="bench-1")
    job_id = live.submit(live.project(repository))
    task = worker.claim()
    news = {"progress": {"text": "Timing", "done": 1, "total": 4}, "log": [{"number": 0, "text": "built <b>"}]}
    for _ in range(2):
        worker.send(task, "heartbeat", **news)
    worker.send(task, "heartbeat", log=[{"number": MAX_LOG_LINES + n, "text": "flood"} for n in range(3)])

    [shown] = live.api.get(f"/jobs/{job_id}/tasks").json()["items"]
    assert (shown["progress"], shown["worker"], shown["attempts"]) == (news["progress"], "bench-1", 1)
    started, *rest = live.api.get(f"/jobs/{job_id}/logs").json()["items"]
    assert "started on bench-1" in started["text"]
    assert [line["text"] for line in rest] == ["built <b>", "The log is cut off after 5,000 lines."]
    assert live.api.get(f"/jobs/{job_id}/logs", params={"cursor": started["id"]}).json()["items"] == rest
    assert live.api.get("/workers").json()["items"][0]["busy"] == ["cpu"]


def test_a_job_with_no_device_says_why_and_starts_when_one_comes(live, repository):
    project = live.project(repository)
    assert "No worker is online" in live.job(live.submit(project, backends=["opencl"]))["message"]
    live.worker(sandboxed=False)
    assert "has a sandbox" in live.job(live.submit(project, backends=["c"], trusted=False))["message"]
    assert "labels quiet" in live.job(live.submit(project, labels=["quiet"]))["message"]
    job_id = live.submit(project, backends=["cuda"])
    assert "No online device is cuda. Online: c on Simulated CPU" in live.job(job_id)["message"]

    live.worker(devices=[GPU]).drain()
    job = live.job(job_id)
    assert (job["state"], job["message"]) == ("done", None)


def test_missing_and_offline_devices_are_gaps(live, repository):
    worker, gone = live.worker(), live.worker(devices=[GPU])
    gone.leave()
    project = live.project(repository)
    job_id = live.submit(project, backends=["c", "cuda", "vulkan"])
    worker.drain()
    assert live.job(job_id)["state"] == "done"
    assert [(gap.backend, gap.device) for gap in live.report(job_id).gaps] == [("cuda", GPU.name), ("vulkan", None)]

    live.api.delete(f"/workers/{gone.id}").raise_for_status()
    assert live.report(live.submit(project)).gaps == []


def test_ceilings_measured_after_a_task_reach_its_report(live, repository):
    worker = live.worker()
    job_id = live.submit(live.project(repository))
    worker.drain()
    measured = CPU.model_copy(update={"ceilings": Ceilings(gb_per_s=20)})
    worker.registration = worker.registration.model_copy(update={"devices": [measured]})
    worker.register()
    assert live.report(job_id).devices == [measured]


def test_two_folders_with_one_name_are_an_error(live, repository):
    repository.commit(scale_benchmark("other/scale"))
    worker = live.worker(lambda task: [result(task, case={"folder": task.folders.path})])
    job_id = live.submit(live.project(repository))
    worker.drain()
    report = live.report(job_id)
    assert [each.case for each in report.results] == [{"folder": "other/scale"}]
    [gap] = report.gaps
    assert gap.error
    assert "other/scale and scale both define a benchmark named 'scale'" in gap.reason


def test_a_commit_with_no_benchmark_fails_at_once(live, repository):
    job = live.job(live.submit(live.project(repository, paths=["elsewhere"])))
    assert job["state"] == "failed"
    assert "no bench.py under elsewhere" in job["message"]


def test_jobs_are_listed_newest_first_in_pages(live, repository):
    project = live.project(repository)
    ids = [live.submit(project) for _ in range(3)]
    live.api.post(f"/jobs/{ids[0]}/cancel")

    def listed(**query):
        page = live.api.get(f"/projects/{project}/jobs", params=query).json()
        return [job["id"] for job in page["items"]], page["next"]

    first, cursor = listed(limit=2)
    assert first == [ids[2], ids[1]]
    assert listed(limit=2, cursor=cursor) == listed(state="cancelled") == ([ids[0]], None)


def test_a_waiting_claim_is_woken_and_each_task_goes_to_one_worker(live, repository, monkeypatch):
    monkeypatch.setattr("kernwatch.service.api.workers.LOOK_EVERY_S", 3600)
    workers = [live.worker() for _ in range(3)]
    project = live.project(three_benchmarks(repository))
    registered = live.api.get("/workers").json()["items"]
    with ThreadPoolExecutor(3) as pool:
        claims = [pool.submit(worker.claim, 30) for worker in workers]
        wait_for(lambda: all(a != b for a, b in zip(registered, live.api.get("/workers").json()["items"], strict=True)))
        live.submit(project)
        assert sorted(claim.result(timeout=25).folders.path for claim in claims) == ["b", "c", "scale"]

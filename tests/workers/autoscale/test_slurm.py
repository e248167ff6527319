"""The autoscaler, a service and workers as real processes, on a real Slurm."""

import re
import stat

import httpx
import psutil
import pytest

from tests.workers.agent.conftest import lab, scene, service  # noqa: F401
from tests.workers.agent.processes import eventually
from tests.workers.autoscale.cluster import Slurm


@pytest.fixture(scope="module")
def slurm():
    with Slurm("SchedulerParameters=batch_sched_delay=0") as slurm:
        yield slurm


@pytest.fixture
def autoscaler(slurm, scene):  # noqa: F811
    """Starts one, always with the same token. `pool` is TOML, for a pool that only this test's jobs ask for."""
    token, started = scene.service.token(), []

    def start(pool=None, idle=1):
        options = ["--server", scene.service.url, "--max-workers", 1, "--idle", idle]
        if pool is not None:
            file = scene.lab.folder / "pools.toml"
            file.write_text(f'[pools.lab]\nbackends = ["c"]\nlabels = ["{scene.label}"]\n{pool}')
            options += ["--pools", file]
        settings = {"token": token, "sandbox_paths": scene.gate.parent, "cache_dir": scene.lab.folder / "cache"}
        started.append(scene.lab.start("autoscale", "slurm", *options, **settings, **slurm.variables))
        started[-1].await_event("autoscaling")
        return started[-1]

    start.token = token
    yield start
    for process in started:
        process.end()
    slurm.clear()
    for pool in scene.service.call("GET", "/pools")["items"]:
        scene.service.call("DELETE", f"/pools/{pool['id']}")
    for log in scene.lab.folder.glob("cache/slurm/*/*.log"):
        print(f"--- {log.name}\n{log.read_text()}")


def says(scene, job, words):  # noqa: F811
    return eventually(lambda: words in (message := scene.service.job(job)["message"] or "") and message)


def test_with_the_clusters_defaults_a_job_is_done_though_no_worker_was_ever_seen(slurm, scene, autoscaler):  # noqa: F811
    scaler = autoscaler()
    eventually(lambda: scene.service.call("GET", "/pools")["items"])
    assert slurm.jobs() == []
    job = scene.service.submit(scene.project, backends=["c"])
    [first] = eventually(lambda: scene.service.report(job).results)
    assert first.conditions.shared is False

    [held] = slurm.jobs()
    [worker] = [
        one
        for one in psutil.process_iter(["cmdline"], ad_value=[])
        if f"--server={scene.service.url}" in one.info["cmdline"]
    ]
    assert len(worker.cpu_affinity()) == 1
    assert worker.environ()["SLURM_JOB_ID"] == str(held)
    shown = [
        slurm.run("scontrol", "--details", "show", "job"),
        slurm.run("scontrol", "write", "batch_script", held, "-"),
    ]
    stored = [path for folder in (slurm.folder, scene.lab.folder) for path in folder.rglob("*") if path.is_file()]
    assert {"environment", "script", f"{held}.log"} <= {path.name for path in stored}
    [holder] = [path for path in stored if autoscaler.token.encode() in path.read_bytes()]
    assert (holder.name, stat.S_IMODE(holder.stat().st_mode)) == ("token", 0o600)
    assert autoscaler.token not in " ".join([*shown, *worker.cmdline()])

    scene.open_gate()
    scene.assert_complete(job, first)
    assert scaler.await_event("job ended")["state"] == "COMPLETED"
    assert (slurm.jobs(), len(scaler.events("job submitted"))) == ([], 1)


def test_a_task_goes_on_after_scancel_and_a_pre_emption(slurm, scene, autoscaler):  # noqa: F811
    """The service gives a task up after two lost attempts, so neither may count as one."""
    autoscaler("")
    job = scene.hold()

    def running_again(attempts):
        eventually(lambda: (task := scene.service.task(job))["attempts"] == attempts and task["progress"])

    slurm.run("scancel", *slurm.jobs())
    running_again(2)
    urgent = slurm.occupy("--partition=urgent", "--cpus-per-task=2")
    says(scene, job, "is pending (")
    slurm.occupy("--partition=main", "--nice=100")
    scene.open_gate()
    slurm.run("scancel", urgent)
    scene.assert_complete(job, scene.first)
    assert scene.service.log(job).count("handed back") == 2
    assert [result.conditions.shared for result in scene.service.report(job).results] == [False, True]


def test_a_pending_worker_is_explained_found_again_and_withdrawn(slurm, scene, autoscaler):  # noqa: F811
    pool = 'partition = "closed"\ngpus = 1'
    first = autoscaler(pool)
    job = scene.submit()
    says(scene, job, "is pending (PartitionDown)")
    [pending] = slurm.jobs()
    assert "TresPerNode=gres:gpu:1" in slurm.run("scontrol", "show", "job", pending)
    assert 'kernwatch_pool_waiting_tasks{pool="lab"} 1.0' in httpx.get(f"{scene.service.url}/metrics").text
    first.terminate()
    assert first.wait() == 0

    second = autoscaler(pool)
    assert f"job {pending} is pending" in second.await_event("pool waits")["reason"]
    scene.service.call("POST", f"/jobs/{job}/cancel")
    assert second.await_event("job withdrawn")["slurm_job"] == pending
    assert (slurm.jobs(), second.events("job submitted")) == ([], [])


def test_a_refusal_and_a_death_at_start_are_shown_with_their_causes(scene, autoscaler):  # noqa: F811
    first = autoscaler('partition = "nowhere"')
    job = scene.submit()
    says(scene, job, "invalid partition specified: nowhere")
    first.end()
    autoscaler('setup = "set -x"\ndevices = ["H100"]')
    message = says(scene, job, "died at start (FAILED")
    assert re.search("no device of this host matches 'H100'; it has: .+", message)
    assert not any(autoscaler.token in log.read_text() for log in scene.lab.folder.glob("cache/slurm/*/*.log"))

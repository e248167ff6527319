"""Real workers that die, freeze, lose their connection, their disk or their device."""

import shutil
from contextlib import suppress
from pathlib import Path

from tests.repositories import BENCH
from tests.workers.agent.processes import alive, eventually
from tests.workers.agent.relay import Relay


def test_a_killed_workers_task_moves_and_leaves_nothing_behind(scene, service, tmp_path):
    doomed = scene.worker("doomed", cache_dir=tmp_path / "cache")
    job = scene.hold()
    children = eventually(doomed.descendants)
    doomed.end()
    eventually(lambda: not any(map(alive, children)))
    [left_behind] = (tmp_path / "cache/workers").iterdir()
    assert list(left_behind.rglob("scale.c"))

    scene.open_gate()
    scene.worker("heir", cache_dir=tmp_path / "cache")
    scene.assert_complete(job, scene.first)
    assert "lost on doomed" in service.log(job)
    assert not left_behind.exists()


def test_a_frozen_worker_wakes_to_find_its_task_moved(scene, service):
    frozen = scene.worker("frozen")
    job = scene.hold()
    frozen.freeze()
    scene.open_gate()
    heir = scene.worker("heir")
    scene.assert_complete(job, scene.first)
    before = service.report(job)

    frozen.thaw()
    frozen.await_event("task ended")
    assert service.report(job) == before
    assert service.task(job)["worker"] == "heir"
    heir.terminate()
    heir.wait()
    scene.assert_complete(scene.submit())


def test_a_task_that_keeps_killing_workers_is_given_up(scene, service):
    job = scene.submit()
    for name in ("first", "second"):
        worker = scene.worker(name)
        worker.await_event("task started")
        worker.end()
    ended = service.wait(job)
    assert ended["state"] == "failed"
    assert "Given up after 2 attempts" in ended["message"]


def test_cut_connections_lose_and_double_nothing(scene, service):
    faults = [
        ("/claim", "lose answer"),
        ("/sources/", "lose answer"),
        ("/results", "cut upload"),
        ("/results", "lose answer"),
        ("/finish", "cut upload"),
        ("/finish", "lose answer"),
    ]
    with Relay(service.port, faults) as relay:
        job = scene.submit()
        worker = scene.worker(url=relay.url)
        eventually(lambda: sum("/results" in line for line in relay.requests) >= 3)
        scene.open_gate()
        worker.await_event("task ended")
        scene.assert_complete(job)
        assert relay.faults == []
        assert service.task(job)["attempts"] == 1

        relay.requests.clear()
        scene.assert_complete(scene.submit())
        assert not any("/sources/" in line for line in relay.requests), "the archive was cached"


def test_a_full_disk_costs_an_attempt_and_blames_no_kernel(scene, service, tmp_path):
    scene.open_gate()
    scene.repository.commit({"weights": "0" * (70 << 20)})
    cache = tmp_path / "small"
    cache.mkdir()

    def on_disk_of(mebibytes):
        mount = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--size", str(mebibytes << 20), "--tmpfs", cache]
        return scene.worker(f"{mebibytes} MiB", prefix=mount, cache_dir=cache)

    full, cramped = on_disk_of(10), on_disk_of(66)
    assert full.await_event("registered")["devices"] == []
    job = scene.submit()
    assert cramped.await_event("task ended")["outcome"] == "failed"
    cramped.end()
    scene.worker("roomy")
    scene.assert_complete(job)
    assert "No space left on device" in service.log(job)


DEVICE_KILLER = """
@bench.kernel("opencl")
def opencl(case, variant):
    return Kernel("scale.cl", entry="scale", args=[Buffer("x"), Buffer("y")], groups=(16,), group_size=(64,))
"""


def test_a_device_that_goes_down_is_withdrawn_until_it_is_back(scene, service, tmp_path):
    drivers = shutil.copytree("/etc/OpenCL/vendors", tmp_path / "drivers")
    source = "kernel void scale(global float *x, global float *y) {{ int i = get_global_id(0); {} y[i] = 2 * x[i]; }}"
    hang = source.format("while (((volatile global float *)x)[i] < 2);")
    bad = scene.repository.commit({"scale/bench.py": BENCH + DEVICE_KILLER, "scale/scale.cl": hang})
    scene.repository.commit({"scale/scale.cl": source.format("")})
    worker = scene.worker(backend="opencl", OCL_ICD_VENDORS=drivers)
    job = scene.submit(head=bad, options={"timeout": 3})

    def driver_is_loaded():
        maps = (Path(f"/proc/{child.pid}/maps") for child in worker.descendants())
        with suppress(OSError):
            return any("scale.so" in path.read_text() for path in maps)

    worker.await_event("task started")
    eventually(driver_is_loaded)
    drivers.rename(tmp_path / "away")
    drivers.mkdir()
    assert worker.await_event("registered", 2)["devices"] == []
    assert "went down, after scale [n=1024]" in service.log(job)
    assert service.report(job).results == []
    eventually(lambda: "went offline" in (service.job(job)["message"] or ""))

    service.call("POST", f"/jobs/{job}/cancel")
    (tmp_path / "away").rename(drivers)
    worker.await_event("device is back")
    healthy = scene.submit()
    assert service.wait(healthy)["state"] == "done"
    assert [result.status for result in service.report(healthy).results] == ["ok"]

"""A real worker's ordinary life: draining, cancelling, limits, trust and refusals."""

import signal
import socket

from tests.repositories import BENCH, scale_benchmark
from tests.workers.agent.processes import alive, eventually, run

FORK_SERVER = "kernwatch.workers.children.forkserver"


def online(service, name):
    return [
        worker for worker in service.call("GET", "/workers")["items"] if worker["name"] == name and worker["online"]
    ]


def test_sigterm_finishes_the_running_task_and_takes_no_other(scene, service):
    worker = scene.worker("draining")
    running, queued = scene.hold(), scene.submit()
    worker.terminate()
    assert worker.await_event("draining")["running"] == 1
    scene.open_gate()
    assert worker.wait() == 0
    scene.assert_complete(running, scene.first)
    assert service.task(queued)["attempts"] == 0
    assert not online(service, "draining")


def test_ctrl_c_hands_the_task_back(scene, service):
    worker = scene.worker()
    job = scene.hold()
    children = eventually(worker.descendants)
    worker.send_signal(signal.SIGINT)
    assert worker.wait() == 0
    eventually(lambda: not any(map(alive, children)))
    assert service.task(job)["state"] == "queued"
    assert "handed back" in service.log(job)


def test_a_cancel_and_a_time_limit_each_free_the_worker(scene, service):
    worker = scene.worker()
    job = scene.hold()
    service.call("POST", f"/jobs/{job}/cancel")
    worker.await_event("task ended")
    assert service.report(job).results == [scene.first]

    limited = scene.submit(time_limit_s=1.5)
    worker.await_event("task ended", 2)
    assert "time limit" in service.wait(limited)["message"]
    idle_servers = [one for one in worker.descendants() if one.ppid() == worker.pid and FORK_SERVER in one.cmdline()]
    eventually(lambda: worker.descendants() == idle_servers)

    scene.open_gate()
    service.call("POST", f"/jobs/{job}/retry")
    scene.assert_complete(job, scene.first)


def test_untrusted_jobs_wait_for_a_sandbox_and_leave_no_builds(scene, service, tmp_path):
    scene.open_gate()
    bare = scene.worker("bare", sandbox="off")
    assert "KERNWATCH_SANDBOX is off" in bare.await_event("no sandbox")["reason"]
    bare.await_event("registered")
    untrusted = scene.submit(trusted=False)
    scene.assert_complete(scene.submit())
    assert "has a sandbox" in service.job(untrusted)["message"]

    scene.worker("sandboxed", cache_dir=tmp_path / "cache")
    scene.assert_complete(untrusted)
    assert service.task(untrusted)["worker"] == "sandboxed"
    assert not list(tmp_path.glob("cache/projects/*/builds"))


SNOOP = """
import os, socket
seen = []
if os.path.exists({secret!r}): seen.append("file")
if any("kw_" in value for value in os.environ.values()): seen.append("token")
if socket.socket().connect_ex({address}) == 0: seen.append("network")
raise SystemError(f"seen: {{seen}}")
"""


def test_a_repositorys_code_sees_no_file_token_or_network(scene, service, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("#error the secret was read\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        snoop = BENCH + SNOOP.format(secret=str(secret), address=listener.getsockname())
        scene.repository.commit(
            scale_benchmark() | {"scale/scale.c": f'#include "{secret}"\n', "snoop/bench.py": snoop}
        )

        def learned(sandbox):
            worker = scene.worker(sandbox, sandbox=sandbox)
            job = scene.submit()
            assert service.wait(job)["state"] == "done"
            worker.terminate()
            worker.wait()
            report = service.report(job)
            return report.gaps[-1].reason, report.results[0].message

        by_python, by_compiler = learned("required")
        assert "seen: []" in by_python
        assert "No such file" in by_compiler
        by_python, by_compiler = learned("off")
        assert "seen: ['file', 'network']" in by_python
        assert "the secret was read" in by_compiler


def test_a_worker_registers_again_with_its_ceilings_and_stops_when_revoked(scene, service, tmp_path):
    created = service.call("POST", "/tokens", role="worker")
    worker = scene.worker("measured", token=created["token"], measure_ceilings=True, cache_dir=tmp_path / "cache")
    worker.await_event("registered", 2)
    [registered] = online(service, "measured")
    [device] = registered["devices"]
    assert (registered["labels"], registered["sandboxed"]) == ([scene.label], True)
    assert device["compiler"]
    assert device["ceilings"]["gb_per_s"] > 0

    service.call("DELETE", f"/tokens/{created['id']}")
    assert worker.wait() == 2
    assert "revoked" in worker.text()


def test_a_worker_of_another_protocol_is_told_so(service, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import kernwatch.workers.protocol as p; p.PROTOCOL_VERSION = 0")
    done = run("worker", "--server", service.url, "--backend", "c", token=service.token(), PYTHONPATH=tmp_path)
    assert done.returncode == 2
    assert "speaks protocol 0 and the service 2. Upgrade the worker" in done.stderr


def test_a_bad_call_says_what_is_wrong(service):
    for arguments, settings, message in [
        ([service.url], {"token": ""}, "KERNWATCH_TOKEN is not set"),
        ([f"127.0.0.1:{service.port}"], {}, "must start with http://"),
        ([service.url, "--backend", "metal"], {}, "metal"),
        ([service.url], {"sandbox_memory": "lots"}, "KERNWATCH_SANDBOX_MEMORY"),
        ([f"{service.url}/api/v1/", "--backend", "c"], {"token": f" {service.token('read')}\r\n"}, "yours has read"),
    ]:
        done = run("worker", "--server", *arguments, **{"token": "any"} | settings)
        assert done.returncode == 2, done.stderr
        assert message in done.stderr


def test_a_job_is_sanitized_in_the_sandbox(scene, service):
    stray = "for (int i = 0; i < n; i++) y[i] = x[i + 1] == 77 ? 0 : 2 * x[i];"
    scene.repository.commit({"scale/scale.c": f"void scale(const float *x, float *y, int n) {{ {stray} }}\n"})
    scene.worker()
    job = scene.submit(trusted=False, options={"sanitize": True, "cases": ["n=1024"]})
    service.wait(job)
    (result,) = service.report(job).results
    assert (result.status, result.time_ns) == ("wrong", None), result.notes
    assert "heap-buffer-overflow" in result.message

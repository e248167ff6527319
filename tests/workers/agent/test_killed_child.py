"""A worker whose child is killed from outside."""

from contextlib import suppress

import psutil


def test_a_killed_child_costs_an_attempt_and_blames_no_kernel(scene, service):
    worker = scene.worker()
    job = scene.hold()
    for child in worker.descendants():
        with suppress(psutil.Error):
            if "kernwatch.workers.children.runner" in child.cmdline():
                child.kill()
    assert worker.await_event("task ended")["outcome"] == "failed"
    scene.open_gate()
    scene.assert_complete(job, scene.first)
    assert "killed from outside" in service.log(job)
    assert service.report(job).gaps == []

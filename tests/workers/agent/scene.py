"""A job that a test can hold in the middle, and workers that take only that test's jobs."""

from uuid import uuid4

from tests.repositories import BENCH, Repository
from tests.workers.agent.processes import eventually

CASES = [1024, 2048]

# The second case waits for a file, so the first result is in while the task is still running.
GATED = """\
#include <unistd.h>
void scale(const float *x, float *y, int n) {{
    while (n == 2048 && access("{gate}", F_OK)) usleep(20000);
    for (int i = 0; i < n; i++) y[i] = 2.0f * x[i];
}}
"""


class Scene:
    def __init__(self, lab, service):
        self.lab, self.service, self.label = lab, service, uuid4().hex
        self.gate = lab.folder / "shared/gate"
        self.gate.parent.mkdir()
        self.repository = Repository(lab.folder / "repository")
        bench = BENCH.replace('[{"n": 1024}]', str([{"n": n} for n in CASES]))
        self.repository.commit({"scale/bench.py": bench, "scale/scale.c": GATED.format(gate=self.gate)})
        self.project = service.project(self.repository)

    def worker(self, name="worker", *, url=None, backend="c", **settings):
        settings = {"token": self.service.token(), "sandbox_paths": self.gate.parent} | settings
        options = "--server", url or self.service.url, "--name", name, "--label", self.label, "--backend", backend
        # Each stands for a host of its own, so a frozen one must not hold the others' hardware.
        return self.lab.start("worker", *options, lock_dir=self.lab.folder / f"locks-{name}", **settings)

    def submit(self, **fields):
        return self.service.submit(self.project, labels=[self.label], **fields)

    def hold(self, **fields):
        """A job whose one task has sent a result, and cannot finish until the gate opens."""
        job = self.submit(**fields)
        [self.first] = eventually(lambda: self.service.report(job).results)
        return job

    def open_gate(self):
        self.gate.touch()

    def assert_complete(self, job, first=None):
        """Every result is there once, and the one acknowledged before the fault is untouched."""
        ended = self.service.wait(job)
        assert ended["state"] == "done", self.service.log(job)
        results = self.service.report(job).results
        assert [(result.case["n"], result.status) for result in results] == [(n, "ok") for n in CASES]
        assert first in (None, results[0])

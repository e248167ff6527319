"""A bisection across kills of the real service."""

from tests.service.history.lab import Lab
from tests.service.simulated import SimulatedWorker
from tests.workers.agent import processes


class Killable(processes.Service):
    def worker(self, measure):
        return SimulatedWorker(self.url, self.token(), measure)

    def restart(self):
        self.process.end()
        self.start()


def test_a_bisection_goes_on_after_the_service_is_killed(tmp_path):
    with processes.Lab(tmp_path) as running:
        service = Killable(running, tmp_path / "data", "--no-worker", lease_s=60)
        lab = Lab(service, tmp_path / "repository")
        line = [lab.first, *lab.commits([1000] * 4 + [1100] * 4)]

        def claim():
            return processes.eventually(lambda: lab.worker.claim(wait_s=1))

        def bisections():
            return service.call("GET", f"/projects/{lab.name}/bisections")["items"]

        service.submit(lab.name, line[8], base=line[0])
        lab.worker.complete(claim())
        held = claim()
        service.restart()  # A run is under way.
        lab.worker.complete(held)
        lab.worker.complete(claim())
        service.restart()  # A run has just ended, and the next is being chosen.
        for _ in range(2):
            lab.worker.complete(claim())

        processes.eventually(lambda: bisections()[0]["state"] != "running")
        (bisection,) = bisections()
        assert (bisection["state"], bisection["first_bad"]) == ("found", line[5])
        assert [step["head"] for step in bisection["steps"]] == [line[4], line[6], line[5], line[5]]
        assert len(service.call("GET", f"/projects/{lab.name}/jobs")["items"]) == 5

"""A real service and repository, with a simulated worker that reports the time which each commit was given."""

import pytest

from kernwatch.service.history.imported_results import Measurement, store_unpaired
from tests.repositories import Repository, scale_benchmark
from tests.service.simulated import result

BROKEN = None
REMOVED = 0

# For tests of many jobs, whose SQL other tests run on both databases.
one_database = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


class Lab:
    """`drift` multiplies every time that the worker reports, on both sides of a comparison."""

    def __init__(self, live, path):
        self.live = live
        self.repository = Repository(path)
        self.times = {}
        self.workloads = {}
        self.drift = 1.0
        self.cases = [1024]
        self.benchmark = "scale"
        self.first = self.commit(1000, files=scale_benchmark())
        self.name = live.project(self.repository)
        self.worker = live.worker(self.measure)

    def commit(self, time_ns, files=None, workload="w"):
        sha = self.repository.commit(files or {}, f"Change {len(self.times)}")
        self.times[sha], self.workloads[sha] = time_ns, workload
        return sha

    def commits(self, times):
        return [self.commit(time_ns) for time_ns in times]

    def measure(self, assignment):
        head, base = assignment.head.commit, assignment.base and assignment.base.commit
        fields = {"benchmark": self.benchmark, "workload": self.workloads[head], "status": "build_failed"}
        if self.times[head] is BROKEN:
            fields["message"] = "no such type"
        if time_ns := self.times[head]:
            samples = [time_ns * self.drift * scale for scale in (0.98, 0.99, 1, 1.01, 1.02)]
            fields |= {"status": "ok", "time_ns": time_ns * self.drift, "samples_ns": samples}
        if base:
            base_ns = self.times[base]
            fields |= {"verdict": None, "change": None, "interval": None}
            fields |= {"base_status": "ok" if base_ns else "build_failed"}
            fields |= {"base_time_ns": base_ns and base_ns * self.drift}
            if time_ns and base_ns:
                change = time_ns / base_ns - 1
                verdict = "slower" if change > 0.01 else "faster" if change < -0.01 else "same"
                if self.workloads[head] != self.workloads[base]:
                    verdict = "workload_changed"
                fields |= {"verdict": verdict, "change": change, "interval": (change - 0.002, change + 0.002)}
                if verdict in ("slower", "faster"):
                    fields["why"] = [{"text": f"`scale`: it takes {time_ns} ns ({base_ns} before)."}]
        if self.times[head] == REMOVED:
            fields |= {"status": None, "verdict": "removed", "base_status": None, "base_time_ns": None}
        wanted = [case for case in ({"n": n} for n in self.cases) if assignment.options.wants_case(case)]
        return [result(assignment, case=case, **fields) for case in wanted]

    def work(self):
        """Runs every job, and those that they lead to. Gives the (base, head) of each."""
        done = []
        self.live.settle()
        while assignments := self.worker.drain():
            done += assignments
            self.live.settle()
        return [(each.base and each.base.commit, each.head.commit) for each in done]

    def run(self, base, head, **fields):
        job_id = self.live.submit(self.name, head, base=base, **fields)
        self.work()
        return job_id

    def call(self, method, path, json=None, **params):
        answer = self.live.api.request(method, f"/projects/{self.name}{path}", json=json, params=params)
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def refusal(self, method, path, json=None, **params):
        answer = self.live.api.request(method, f"/projects/{self.name}{path}", json=json, params=params)
        assert answer.is_client_error, answer.text
        return answer.json()["detail"]

    def items(self, path, **params):
        return self.call("GET", path, **params)["items"]

    def follow(self, branch="main", **settings):
        """Also stands for a poll, since it measures what is new."""
        self.call("PUT", f"/branches/{branch}", settings)
        return self.work()

    def points(self, **params):
        return self.items(f"/series/{self.items('/series')[0]['id']}/points", **params)

    def alerts(self, *fields, **params):
        """Oldest first, each as a tuple of the fields."""
        return [tuple(alert[field] for field in fields) for alert in self.items("/alerts", **params)[::-1]]

    def store(self, measurements):
        return store_unpaired(self.live.service, self.live.project_row(self.name), measurements)


def unpaired(values, benchmark="copy", start=0, **fields):
    """One measurement for each of the commits c0, c1 and so on, an hour apart."""
    fields = {"unit": "ns"} | fields
    return [
        Measurement(benchmark, f"c{at}", float(value), timestamp=1.7e9 + 3600 * at, **fields)
        for at, value in enumerate(values, start)
    ]

"""A repository with no `bench.py`, through a real service and a sandboxed worker."""

import httpx

from tests.repositories import Repository
from tests.suites import PATTERN
from tests.workers.agent.processes import eventually


def test_a_programs_regression_is_found_shown_and_bisected(lab, service):
    secret = lab.folder / "secret"
    secret.write_text("echo 'leaked: 1.000 ms'")
    repository = Repository(lab.folder / "programs")
    times = ["1.000", "1.000", "2.000"]
    line = [repository.commit({"bench.sh": f"echo 'dot: {time} ms'; sh {secret} || true"}) for time in times]
    project = service.project(repository)
    suite = {"command": "sh built.sh", "pattern": PATTERN, "build": "cp bench.sh built.sh"}
    options = {"suite": suite, "budget": 60}
    service.call("PUT", f"/projects/{project}/branches/main", poll=False, options=options)
    lab.start("worker", "--server", service.url, "--backend", "command", "--backend", "c", token=service.token())

    job = service.submit(project, line[2], base=line[0], options=options)
    assert service.wait(job)["state"] == "done", service.log(job)
    [result] = service.report(job).results
    assert (result.case, result.verdict, result.verified) == ({"entry": "dot"}, "slower", False)
    assert service.task(job)["backend"] == "command"
    assert ">unverified<" in httpx.get(f"{service.url}/jobs/{job}").text

    def ended():
        return [one for one in service.call("GET", f"/projects/{project}/bisections")["items"] if one["ended_at"]]

    [bisection] = eventually(ended)
    assert (bisection["state"], bisection["first_bad"]) == ("found", line[2])

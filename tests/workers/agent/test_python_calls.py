"""Python calls in an interpreter of the operator's, through a real service and a sandboxed worker."""

from tests.repositories import Repository
from tests.workers.agent.processes import eventually
from tests.workers.calls.doubling import BENCH, library
from tests.workers.interpreters import numpy_only


def test_a_calls_regression_is_found_and_bisected(lab, service):
    python = numpy_only(lab.folder / "venv")
    repository = Repository(lab.folder / "calls")
    bench = f"import sys\nassert sys.executable == {str(python)!r}\n{BENCH}"
    line = [repository.commit({"double/bench.py": bench, "src/mylib.py": library(work)}) for work in (0, 1, 20_000)]
    project, options = service.project(repository), {"budget": 60, "threshold": 200}
    service.call("PUT", f"/projects/{project}/branches/main", poll=False, options=options)
    lab.start("worker", "--server", service.url, "--backend", "python", token=service.token(), python=python)

    job = service.submit(project, line[2], base=line[0], options=options)
    assert service.wait(job)["state"] == "done", service.log(job)
    [result] = service.report(job).results
    assert (result.backend, result.verdict, result.verified) == ("python", "slower", True)
    assert result.call.call_ns > result.base_call.call_ns

    def ended():
        return [one for one in service.call("GET", f"/projects/{project}/bisections")["items"] if one["ended_at"]]

    [bisection] = eventually(ended)
    assert (bisection["state"], bisection["first_bad"]) == ("found", line[2])

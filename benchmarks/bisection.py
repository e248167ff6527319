"""Bisection with a real service and worker, on commits with one small regression: `python -m benchmarks.bisection`.

Only the two ends are submitted. The alert that they raise starts the bisection by itself.
"""

import argparse
import tempfile
import time
from pathlib import Path

from kernwatch.reports.units import format_change
from tests.repositories import Repository, scale_benchmark
from tests.service.live import wait_for
from tests.workers.agent.processes import Lab

WORK = 100


def build_history(folder, options):
    repository = Repository(folder)
    line = []
    for at in range(options.commits + 1):
        work = WORK + options.percent * (at >= options.culprit)
        files = scale_benchmark(work=work, factor="not C" if at in options.broken else "2.0f")
        line.append(repository.commit(files, f"Change {at}"))
    return repository, line


def bisect(server, repository, line):
    project = server.project(repository)
    # Most of these commits build to the same code, which would otherwise be called `same` without being timed.
    measuring = {"measure_identical": True}
    server.call("PUT", f"/projects/{project}/branches/main", poll=False, options=measuring)
    job = server.wait(server.submit(project, line[-1], base=line[0], options=measuring))
    (result,) = server.report(job["id"]).results
    print(f"Commits 0 and {len(line) - 1}: {result.verdict}, {format_change(result.change)}\n")
    if result.verdict != "slower":
        raise SystemExit("The ends were not told apart, so there is no alert to bisect. Is the machine busy?")

    def ended():
        time.sleep(0.5)
        bisections = server.call("GET", f"/projects/{project}/bisections")["items"]
        return bisections and bisections[-1]["state"] != "running" and bisections[-1]

    return wait_for(ended, 900), server.call("GET", f"/projects/{project}/alerts")["items"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=64)
    parser.add_argument("--culprit", type=int, default=37)
    parser.add_argument("--percent", type=int, default=5)
    parser.add_argument("--broken", type=int, nargs="*", default=[], help="commits that do not build")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        repository, line = build_history(Path(folder, "repository"), options)
        lab = Lab(Path(folder))
        try:
            server = lab.service(worker=True, lease_s=60)
            start = time.monotonic()
            bisection, alerts = bisect(server, repository, line)
            seconds = time.monotonic() - start
        finally:
            for process in lab.processes:
                process.terminate()
                process.wait()

    print("| Run | Base | Head | Change | Verdict | Outcome |\n|---|---|---|---|---|---|")
    for step in bisection["steps"]:
        pair = f"{line.index(step['base'])} | {line.index(step['head'])}"
        print(f"| {step['stage']} | {pair} | {format_change(step['change'])} | {step['verdict']} | {step['outcome']} |")
    answer = line.index(bisection["first_bad"])
    print(f"\n{bisection['state']}: commit {answer}, in {len(bisection['steps'])} paired runs and {seconds:.0f} s.")
    print(f"Planted at commit {options.culprit}. Alerts at {[line.index(alert['commit']) for alert in alerts]}.")
    raise SystemExit((bisection["state"], answer) != ("found", options.culprit))


if __name__ == "__main__":
    main()

"""A worker of the first protocol gets the jobs that it can do right, and no others."""

import pytest

from kernwatch.service.jobs.compatibility import newer_option
from kernwatch.workers.task import Options
from tests.service.simulated import CPU, GPU

IMPORT = "from kernwatch.kernels import Benchmark, Buffer, Kernel\n"


@pytest.fixture(scope="module")
def database():
    return "sqlite"


@pytest.mark.parametrize(
    ("path", "text", "named"),
    [
        ("scale/bench.py", "from kernwatch.kernels import Benchmark, Call", "`Call` in 'scale/bench.py'"),
        ("scale/bench.py", "from kernwatch.kernels import *", "`*`"),
        ("scale/bench.py", "from kernwatch.kernels import Kernel as K", "`Kernel as K`"),
        ("scale/bench.py", "import kernwatch.kernels as k", "`import kernwatch.kernels`"),
        ("scale/bench.py", "from kernwatch import kernels", "`from kernwatch import kernels`"),
        ("scale/bench.py", IMPORT + "bench = Benchmark([{}], where=max)", "`Benchmark(where=…)`"),
        ("scale/bench.py", IMPORT + "Kernel('a.c', **more)", "`Kernel(**…)`"),
        ("scale/bench.py", IMPORT + "@bench.kernel('python')\ndef f(): ...", "the backend `python`"),
        ("scale/bench.py", IMPORT + "@bench.setup\ndef f(): ...", "`bench.setup`"),
        ("scale/shared.py", "from kernwatch.kernels import Image", "`Image` in 'scale/shared.py'"),
        ("pyproject.toml", "[tool.kernwatch]\n", "`[tool.kernwatch]`"),
    ],
)
def test_a_newer_benchmark_waits_for_a_newer_worker_and_says_so(live, repository, path, text, named):
    repository.commit({path: text}, "Use something newer")
    old = live.worker(protocol=1)
    job_id = live.submit(live.project(repository))
    message = live.job(job_id)["message"]
    assert named in message and "Upgrade kernwatch" in message

    new = live.worker()
    assert old.claim() is None
    assert [task.job for task in new.drain()] == [job_id]


def test_an_old_worker_takes_what_it_knows_and_its_device_is_a_gap_in_the_rest(live, repository):
    old, new = live.worker(protocol=1, devices=[CPU, GPU]), live.worker(devices=[CPU])
    project = live.project(repository)
    known = live.submit(project, base="main~1", options={"budget": 1, "full": True})
    repository.commit({"pyproject.toml": "[tool.kernwatch]\n"}, "Configure")
    newer_base = live.submit(project, head="main~1", base="main")

    assert [task.job for task in old.drain()] == [known, known]
    assert [task.job for task in new.drain()] == [newer_base]
    [gap] = live.report(newer_base).gaps
    assert gap.device == GPU.name and "needs a newer worker" in gap.reason
    assert live.report(known).gaps == []


def test_any_later_option_is_newer_once_it_is_set():
    class Later(Options):
        sparkle: bool = False

    assert newer_option(Later(budget=1, sparkle=False)) is None
    assert newer_option(Later(sparkle=True)) == "the option `sparkle`"

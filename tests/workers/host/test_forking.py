"""Children that a fork server starts, with a small child of the test's own."""

import os
import signal
import sys

import psutil
import pytest

from kernwatch.workers.host import child, forking

CHILD = """
import os, subprocess, sys
def load_ahead():
    import numpy.random
import numpy
if __name__ == "__main__":
    for line in sys.stdin:
        print(eval(line), flush=True)
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "asked").mkdir()
    (tmp_path / "asked/__main__.py").write_text(CHILD)
    started = []

    def start(family="first", **variables):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)} | variables
        server = forking.fork_server([sys.executable, str(child._START)], "asked", family, environment)
        (folder := tmp_path / str(len(started))).mkdir()
        started.append(forking.Forked(server, folder, {"OWN": folder.name}))
        return started[-1]

    yield start
    for one in started:
        one.end()
        for pipe in (one.stdin, one.stdout, one.stderr):
            pipe.close()


def ask(process, expression):
    process.stdin.write(f"{expression}\n".encode())
    return process.stdout.readline().decode().strip()


def server_of(process):
    return psutil.Process(int(ask(process, "os.getppid()"))).parent()


def test_forks_share_a_server_and_nothing_of_their_own(start):
    one, other = start(), start()
    assert server_of(one) == server_of(other)
    assert [ask(each, "os.environ['OWN'], os.path.basename(os.getcwd())") for each in (one, other)] == [
        "('0', '0')",
        "('1', '1')",
    ]
    assert ask(one, "numpy.random.rand()") != ask(other, "numpy.random.rand()")


def test_another_family_environment_or_minute_has_another_server(start, monkeypatch):
    children = [start(), start("confirming"), start(CC="clang")]
    monkeypatch.setattr(forking, "_SERVES_FOR_S", 0)
    children.append(start(CC="clang"))
    assert len({server_of(one) for one in children}) == 4
    assert ask(children[2], "os.environ['CC']") == "clang"


@pytest.mark.parametrize(("ending", "status"), [("os._exit(7)", 7), ("os.abort()", -signal.SIGABRT)])
def test_the_exit_status_comes_back(start, ending, status):
    one = start()
    assert (ask(one, ending), one.wait(30)) == ("", status)


def test_a_killed_server_ends_its_forks_and_is_replaced(start):
    one = start()
    server_of(one).kill()
    assert (one.stdout.read(), one.wait(30)) == (b"", -signal.SIGKILL)
    assert ask(start(), "1 + 1") == "2"


def test_what_a_child_started_ends_with_it(start):
    one = start()
    ask(one, "subprocess.Popen(['sleep', '600']).pid")
    one.end()
    assert one.stdout.read() == b""  # which would wait for as long as sleep holds the pipe

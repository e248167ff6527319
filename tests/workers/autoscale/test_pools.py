import re
import socket
from pathlib import Path

import pytest
from typer.testing import CliRunner

from kernwatch.cli.main import app
from kernwatch.workers.autoscale.pools import BadPools, read_pools

[EXAMPLE] = re.findall(r"(?s)```toml\n(.*?)```", (Path(__file__).parents[3] / "docs/slurm.md").read_text())


def read(folder, data):
    (folder / "pools.toml").write_bytes(data)
    return read_pools(folder / "pools.toml")


def test_the_manuals_file_reads_alike_from_any_editor(tmp_path):
    pools = read(tmp_path, EXAMPLE.encode())
    assert {name: pool.gpus for name, pool in pools.items()} == {"h100": "h100:1", "cpu": ""}
    assert read(tmp_path, EXAMPLE.replace("\n", "\r\n").encode("utf-8-sig")) == pools


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"", r"tables named \[pools.NAME\]"),
        (b"[pool.a]", r"tables named \[pools.NAME\]"),
        (b"[[pools]]\nname = 'a'", r"tables named \[pools.NAME\]"),
        (b"[pools.a]\ngpu = 1", "pools.a.gpu: there is no such key, only partition, gpus"),
        (b"[pools.'a b']", "a pool's name has"),
        (b"[pools.a]\nsbatch = ['--time 1:00']", "is not one option"),
        (b"[pools.a]\nsbatch = ['-t', '60']", "is not one option"),
        (b"[pools.a]\nsbatch = ['--job-name=x']", "cannot be set"),
        (b"[pools.a]\nbackends = ['metal']", "pools.a.backends.0"),
        (b"[pools.a]\npartition = gpu", "line 2"),
        ("[pools.a]".encode("utf-16"), "not saved as UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, data, why):
    with pytest.raises(BadPools, match=why):
        read(tmp_path, data)


@pytest.mark.parametrize(
    ("command", "variables", "why"),
    [
        ("autoscale slurm", {"KERNWATCH_TOKEN": ""}, "KERNWATCH_TOKEN is not set"),
        ("autoscale slurm", {"PATH": "/nowhere"}, "sbatch is not on the PATH"),
        ("autoscale slurm --idle nan", {}, "must be from 0"),
        ("worker --slurm", {"SLURM_JOB_ID": None}, "for a worker that sbatch started"),
    ],
)
def test_a_bad_call_is_refused_before_any_request(address, command, variables, why):
    arguments = [*command.split(), "--server", address]
    done = CliRunner().invoke(app, arguments, env={"KERNWATCH_TOKEN": "kw_test"} | variables)
    assert (done.exit_code, why in done.output) == (2, True), done.output


@pytest.fixture
def address(monkeypatch):
    for module in ("autoscale", "worker"):
        monkeypatch.setattr(f"kernwatch.cli.{module}.start_logging", lambda *_: None)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"

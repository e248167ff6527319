"""Each guard is shown both ways: the same code succeeds outside the sandbox, or within the limit."""

import re
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from kernwatch.workers.host.sandbox import Limits, Sandbox, SandboxUnavailable
from tests.workers.agent.processes import alive, eventually

MIB = 1 << 20


def command(code, sandbox=None, readable=(), writable=()):
    argv = [sys.executable, "-c", code]
    return sandbox.wrap(argv, readable=readable, writable=writable, gpu=False) if sandbox else argv


def run(*args, **kwargs):
    return subprocess.run(command(*args, **kwargs), env={}, capture_output=True, text=True)


def test_only_the_given_files_can_be_read(tmp_path):
    (tmp_path / "given").mkdir()
    (tmp_path / "secret").write_text("hidden")
    (tmp_path / "given/link").symlink_to(tmp_path / "secret")
    for path in (tmp_path / "secret", tmp_path / "given/link"):
        code = f"print(open({str(path)!r}).read())"
        assert run(code, Sandbox(), readable=[tmp_path]).stdout == "hidden\n"
        assert "FileNotFoundError" in run(code, Sandbox(), readable=[tmp_path / "given"]).stderr


def test_only_writable_folders_change(tmp_path):
    (tmp_path / "out").mkdir()
    code = f"open('{tmp_path}/out/a', 'w'); open('{tmp_path}/b', 'w')"
    done = run(code, Sandbox(), readable=[tmp_path], writable=[tmp_path / "out"])
    assert "Read-only file system" in done.stderr
    assert [path.name for path in tmp_path.rglob("?")] == ["a"]


def test_a_hidden_folder_stays_hidden_inside_a_shared_one(tmp_path, monkeypatch):
    data = tmp_path / "real/data"
    (data / "task").mkdir(parents=True)
    (data / "admin-token").touch()
    (tmp_path / "alias").symlink_to(tmp_path / "real")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/alias:{tmp_path}/real")
    code = f"import os; print([sorted(os.listdir(f'{tmp_path}/{{name}}/data')) for name in ('alias', 'real')])"
    assert run(code, Sandbox()).stdout.count("admin-token") == 2
    assert run(code, Sandbox(hidden=[data]), writable=[data / "task"]).stdout == "[[], ['task']]\n"


def test_a_listener_on_loopback_is_out_of_reach():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = f"import socket; socket.create_connection({listener.getsockname()})"
        assert run(code).returncode == 0
        assert "ConnectionRefusedError" in run(code, Sandbox()).stderr


def test_another_process_and_its_token_are_out_of_sight():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"KERNWATCH_TOKEN": "planted"}) as holder:
        code = f"print(open('/proc/{holder.pid}/environ').read())"
        assert "planted" in run(code).stdout
        assert "FileNotFoundError" in run(code, Sandbox()).stderr


def test_the_memory_limit_spares_reserved_address_space():
    sandbox = Sandbox(Limits(memory_bytes=256 * MIB))
    reserve = "import mmap; mmap.mmap(-1, 1 << 40, flags=mmap.MAP_PRIVATE, prot=0); bytearray(64 << 20)"
    assert run(reserve, sandbox).returncode == 0
    assert "MemoryError" in run("bytearray(512 << 20)", sandbox).stderr


def test_files_and_temporary_space_are_limited(tmp_path):
    sandbox = Sandbox(Limits(file_bytes=2 * MIB, temporary_bytes=MIB))
    write = "import pathlib; pathlib.Path('{}/f').write_bytes(bytes({}))".format
    assert run(write(tmp_path, 2 * MIB), sandbox, writable=[tmp_path]).returncode == 0
    assert "File too large" in run(write(tmp_path, 3 * MIB), sandbox, writable=[tmp_path]).stderr
    for folder in ("/tmp", "/dev/shm"):
        assert "No space left" in run(write(folder, 2 * MIB), sandbox).stderr


@pytest.mark.parametrize(
    ("limits", "each"),
    [(Limits(memory_bytes=128 * MIB), "kept = b'x' * (40 << 20)"), (Limits(processes=4), "pass")],
    ids=["memory", "processes"],
)
def test_limits_hold_for_all_processes_together(limits, each):
    code = f"import os, sys; os.fork(); os.fork(); {each}; os.write(1, b'.'); sys.stdin.read()"
    started = command(code, Sandbox(name="watched"))
    with subprocess.Popen(started, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.read(4) == b"...."
        assert not list(Sandbox(name="watched").enforce())
        assert not list(Sandbox(limits, name="another").enforce())
        [reason] = Sandbox(limits, name="watched").enforce()
        assert "killed a sandbox" in reason
        assert process.stdout.read() == b""


def test_killing_the_sandbox_ends_a_process_that_detached_itself():
    code = "import os, time; os.fork() or (os.setsid(), os.write(1, b'.')); time.sleep(120)"
    with subprocess.Popen(command(code, Sandbox()), stdout=subprocess.PIPE) as process:
        process.stdout.read(1)
        inside = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert len(inside) == 3
    eventually(lambda: not any(map(alive, inside)))


def test_a_host_without_a_working_sandbox_is_told_why(tmp_path, monkeypatch):
    Sandbox().check()
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxUnavailable, match="apt-get install bubblewrap"):
        Sandbox().check()
    Path(tmp_path, "bwrap").write_text("#!/bin/sh\necho 'No permissions to create new namespace' >&2\nexit 1\n")
    Path(tmp_path, "bwrap").chmod(0o755)
    with pytest.raises(SandboxUnavailable, match=r"No permissions to create.*user namespaces"):
        Sandbox().check()


@pytest.mark.parametrize(
    "complaint", ["setting up uid map: Permission denied", "loopback: Failed RTM_NEWADDR: Operation not permitted"]
)
def test_apparmors_refusal_leads_to_the_profile(complaint, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    Path(tmp_path, "bwrap").write_text(f"#!/bin/sh\necho 'bwrap: {complaint}' >&2\nexit 1\n")
    Path(tmp_path, "bwrap").chmod(0o755)
    with pytest.raises(SandboxUnavailable, match="AppArmor") as refusal:
        Sandbox().check()
    file, name = re.search(r"sudo cp (\S+) .*apparmor=(\S+)", str(refusal.value)).groups()
    allowed = re.findall(r"(?m)^profile (.*) flags=\(unconfined\) \{\n +userns,", Path(file).read_text())
    assert allowed == ["kernwatch-bwrap /usr/bin/bwrap", name]

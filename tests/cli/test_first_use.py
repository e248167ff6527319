"""What a new user meets: help, advice on what to install, and a report in a narrow terminal."""

import shlex
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from typer.testing import CliRunner

from kernwatch.cli.main import app
from kernwatch.cli.printing import print_report
from kernwatch.reports.models import Gap, Report, Result
from kernwatch.workers.extras import install_command

ROOT = Path(__file__).parents[2]


def result(**fields):
    known = {"benchmark": "transpose", "case": {"n": 1}, "variant": {}, "backend": "c", "device": "a processor"}
    return Result(**known | {"status": "ok", "time_ns": 47_900} | fields)


@pytest.fixture
def printed(capsys, monkeypatch):
    def in_80_columns(diffs=False, **report):
        monkeypatch.setenv("COLUMNS", "80")
        monkeypatch.setenv("TTY_COMPATIBLE", "0")  # no colour codes
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        print_report(Report(**{"results": []} | report), diffs)
        return capsys.readouterr().out.splitlines()

    return in_80_columns


def test_the_version_is_printed_and_no_commands_summary_is_cut_short():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"kernwatch {version('kernwatch')}\n"
    summaries = CliRunner().invoke(app, ["--help"], terminal_width=78).stdout.partition("Commands:")[2]
    assert "doctor" in summaries
    assert "..." not in summaries


@pytest.mark.parametrize(
    ("has_pip", "installer"),
    [(True, [sys.executable, "-m", "pip", "install"]), (False, ["uv", "pip", "install", "--python", sys.executable])],
)
@pytest.mark.parametrize(
    ("args", "module", "extra"),
    [(["serve"], "sqlalchemy.exc", "service"), (["run", "--html", "r.html"], "kernwatch.dashboard.standalone", "html")],
)
def test_a_missing_extra_is_named_with_an_installer_that_exists(monkeypatch, has_pip, installer, args, module, extra):
    monkeypatch.setattr("kernwatch.workers.extras.find_spec", lambda name: has_pip)
    monkeypatch.setattr("kernwatch.cli.serve.start_logging", lambda *choices: None)
    monkeypatch.setitem(sys.modules, module, None)
    done = CliRunner().invoke(app, args)
    assert done.exit_code == 2
    assert shlex.split(done.stderr.partition("To add it: ")[2]) == [*installer, f"kernwatch[{extra}]"]


def test_a_command_to_paste_and_a_compilers_lines_are_not_broken(printed):
    fix = f"{install_command('cuda')} {'--word ' * 20}--end"
    message = f"t.c:3: error\n{'x = y; ' * 20}z\n{' ' * 140}^"
    failed = result(status="build_failed", time_ns=None, message=message)
    lines = printed(results=[failed], gaps=[Gap(reason=fix)])
    assert {f"Not measured: {fix}", *message.splitlines()} <= set(lines)


def test_a_table_fits_80_columns_and_loses_no_part_of_a_variant(printed):
    variant = {f"axis{index}": f"value{index}" for index in range(8)}
    figures = {"verdict": "inconclusive", "change": -0.087, "interval": (-0.221, -0.061), "gb_per_s": 13.9}
    lines = printed(results=[result(variant=variant, gflop_per_s=1234.5, detectable=0.1, **figures)])
    assert max(map(len, lines)) <= 80
    wanted = ["47.9 µs", "−22.1% to −6.1%", *(f"{name}={value}" for name, value in variant.items())]
    assert [text for text in wanted if text not in "\n".join(lines)] == []


def test_a_diff_that_cases_share_is_shown_once(printed):
    results = [result(case={"n": n}, code_diff=diff) for n, diff in enumerate(["-old\n+new", "-old\n+new", "+other"])]
    lines = printed(results=results, diffs=True)
    assert (lines.count("+new"), lines.count("+other")) == (1, 1)
    assert any(line.endswith("on c and 1 more") for line in lines)
    assert "There is no difference in generated code to show." in printed(results=[result()], diffs=True)


@pytest.mark.parametrize("script", ["scripts/setup", "workers/backends/vulkan/install-kp.sh"])
def test_a_python_without_venv_or_headers_is_named_before_anything_is_made(tmp_path, script):
    """As on a bare Debian. With no apt-get on PATH, setup cannot install them."""
    programs, copy = tmp_path / "bin", tmp_path / script
    for folder in (programs, copy.parent):
        folder.mkdir(parents=True)
    shutil.copy(ROOT / script, copy)
    for name in ("bash", "cat", "cksum", "cut", "dirname"):
        (programs / name).symlink_to(shutil.which(name))
    (programs / "python3").symlink_to(sys.executable)
    (tmp_path / "ensurepip.py").write_text("raise ImportError")
    (tmp_path / "sitecustomize.py").write_text("import sysconfig; sysconfig.get_path = lambda *args: '/absent'")
    for name in ("pyproject.toml", "constraints.txt"):
        (tmp_path / name).touch()
    environment = {"PATH": str(programs), "PYTHONPATH": str(tmp_path)}
    done = subprocess.run(["bash", copy, "python3"], env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "sudo apt-get install" in done.stderr
    assert all(
        any(f"python{v}-{part}" in done.stderr for v in ("3", f"3.{sys.version_info.minor}"))
        for part in ("venv", "dev")
    )
    assert not (tmp_path / ".venv").exists()

"""Whose Python runs a call, and whose modules it imports."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from kernwatch.workers.checkouts.configuration import BadConfiguration, read_configuration
from kernwatch.workers.host.sandbox import Sandbox
from kernwatch.workers.pipeline.interpreters import Environments
from tests.repositories import Repository, write_files
from tests.workers.calls import doubling
from tests.workers.calls.doubling import BENCH, library
from tests.workers.interpreters import numpy_only

# As setuptools writes one for a layout that a folder on the path cannot express.
FINDER = """\
import sys
from importlib.util import spec_from_file_location

class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return spec_from_file_location(name, {file!r}) if name == "mylib" else None

sys.meta_path.insert(0, Finder)
"""


def kernwatch(folder, *arguments):
    command = [sys.executable, "-m", "kernwatch.cli", *arguments, "--backend", "python", "--json", "--budget", "0.05"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def project(tmp_path):
    """Base's code is wrong and the working tree's is right, so it shows which one a side ran."""
    repository = Repository(tmp_path / "project")
    files = {"double/bench.py": BENCH, "python/mylib/__init__.py": library(factor=3), ".gitignore": ".venv"}
    repository.commit(files)
    write_files(repository.path, {"python/mylib/__init__.py": library()})
    numpy_only(repository.path / ".venv")
    return repository.path, next(repository.path.glob(".venv/lib/*/site-packages"))


@pytest.mark.parametrize("install", ["path", "finder"])
def test_each_side_imports_its_own_checkout_under_an_editable_install(project, install):
    root, packages = project
    finder = FINDER.format(file=str(root / "python/mylib/__init__.py"))
    write_files(packages, {"mylib.pth": str(root / "python") if install == "path" else "import own", "own.py": finder})
    (result,) = kernwatch(root, "compare", "HEAD", "--python", ".venv/bin/python")["results"]
    assert (result["base_status"], result["status"]) == ("wrong", "ok")


def test_each_side_loads_its_own_library_though_the_search_path_names_the_working_tree(tmp_path, monkeypatch):
    build = "cc -shared factor.c -o libfactor.so"
    bench = BENCH.replace('kernel("python")', f'kernel("python", build=Build({build!r}))')
    mylib = "import ctypes\n" + library(factor='ctypes.CDLL("libfactor.so").factor()')
    repository = Repository(tmp_path / "project")
    repository.commit({"double/bench.py": bench, "mylib.py": mylib, "double/factor.c": "int factor() { return 3; }"})
    write_files(repository.path, {"double/factor.c": "int factor() { return 2; }"})
    monkeypatch.setenv("LD_LIBRARY_PATH", str(repository.path / "double"))
    (result,) = kernwatch(repository.path, "compare", "HEAD")["results"]
    assert (result["base_status"], result["status"]) == ("wrong", "ok")


def test_an_installed_copy_of_the_project_is_refused_until_its_folder_is_named(project):
    root, packages = project
    shutil.copytree(root / "python/mylib", packages / "mylib")
    write_files(root, {"pyproject.toml": '[tool.kernwatch]\npython = ".venv/bin/python"'})
    report = kernwatch(root, "compare", "HEAD")
    (gap,) = report["gaps"]
    assert report["results"] == [] and gap["error"]
    assert f"the module mylib was imported from {packages}/mylib/__init__.py" in gap["reason"]

    write_files(root, {"pyproject.toml": '[tool.kernwatch]\npython = ".venv"\npath = ["python"]'})
    (result,) = kernwatch(root, "compare", "HEAD")["results"]
    assert (result["base_status"], result["status"]) == ("wrong", "ok")


def test_a_missing_interpreter_or_package_says_what_to_do(tmp_path):
    files = {"double/bench.py": BENCH, "mylib.py": library()}
    (gap,) = doubling.run(tmp_path, files, python="/no/such/python").gaps
    assert gap.error and "there is no Python at /no/such/python" in gap.reason
    python = numpy_only(tmp_path / "venv")
    (gap,) = doubling.run(tmp_path, {"double/bench.py": "import pydantic\n" + BENCH}, python=str(python)).gaps
    assert f"Install pydantic for {python}" in gap.reason
    next(tmp_path.glob("venv/lib/*/site-packages/numpy")).unlink()
    (gap,) = doubling.run(tmp_path, files, python=str(python)).gaps
    assert f"{python} lacks NumPy" in gap.reason


def test_a_call_for_a_gpu_is_a_gap_on_a_host_without_one(tmp_path, monkeypatch):
    monkeypatch.setattr("kernwatch.workers.pipeline.calls.cases._host_has_gpu", lambda: False)
    bench = BENCH.replace("double(x)})", 'double(x)}, device="cuda")')
    report = doubling.run(tmp_path, {"double/bench.py": bench})
    assert report.results == []
    assert [(gap.error, "need an NVIDIA GPU" in gap.reason) for gap in report.gaps] == [(False, True)]


ENVIRONMENT = f"""\
[tool.kernwatch]
variables = {{ FACTOR = "2" }}

[tool.kernwatch.environment]
inputs = ["dependency.txt"]
command = '''
{sys.executable} -m venv --without-pip "$VIRTUAL_ENV" && packages=$(echo "$VIRTUAL_ENV"/lib/*/site-packages) &&
ln -s {Path(np.__file__).parent}* "$packages" && cp dependency.txt "$packages/mylib.py" && echo >>made
'''
"""
READS_A_VARIABLE = "import os\n" + library(factor='int(os.environ["FACTOR"])')


def test_each_commit_gets_its_own_environment_which_a_sandbox_can_use_and_not_change(tmp_path):
    base = {"double/bench.py": BENCH, "pyproject.toml": ENVIRONMENT, "dependency.txt": READS_A_VARIABLE}
    trusted = {"sandbox": Sandbox(), "environments": Environments(tmp_path / "trusted")}
    writes = {"dependency.txt": "open(__file__, 'w')"}
    (result,) = doubling.compare(tmp_path, base, writes, how=trusted).results
    assert (result.base_status, result.status) == ("ok", "crashed")
    assert "Read-only file system" in result.message

    untrusted = trusted | {"environments": Environments(tmp_path / "untrusted", made_by_others=tmp_path / "trusted")}
    assert doubling.measured(tmp_path / "base", how=untrusted).results[0].status == "ok"
    assert (tmp_path / "base/made").read_text() == "\n"

    (gap,) = doubling.run(
        tmp_path / "base", {"pyproject.toml": ENVIRONMENT.replace("cp ", "nocp ")}, how=untrusted
    ).gaps
    assert "nocp: not found" in gap.reason and "no network" in gap.reason
    assert not list((tmp_path / "untrusted").glob("*.ready"))
    assert len(list((tmp_path / "trusted").glob("*.ready"))) == 2


def test_an_environment_is_made_again_when_a_variable_changes(tmp_path):
    base = {"double/bench.py": BENCH, "pyproject.toml": ENVIRONMENT, "dependency.txt": READS_A_VARIABLE}
    how = {"environments": Environments(tmp_path / "made")}
    doubling.compare(
        tmp_path, base, {"pyproject.toml": ENVIRONMENT.replace('"2"', '"3"')}, how=how, benchmarks=["none"]
    )
    assert len(list(tmp_path.glob("made/*.ready"))) == 2
    everything = {"pyproject.toml": ENVIRONMENT.replace('["dependency.txt"]', '["."]')}
    assert doubling.run(tmp_path / "head", everything, how=how, benchmarks=["none"]).gaps == []


def test_a_repositorys_variables_and_interpreter_stay_inside_the_sandbox(tmp_path):
    """The loader would write its log for bubblewrap too, which runs outside."""
    log = tmp_path / "outside/log"
    log.parent.mkdir()
    table = f'[tool.kernwatch]\nvariables = {{ LD_DEBUG = "libs", LD_DEBUG_OUTPUT = "{log}" }}'
    files = {"double/bench.py": BENCH, "mylib.py": library(), "pyproject.toml": table}
    doubling.run(tmp_path / "head", files, how={"sandbox": Sandbox()}, benchmarks=["none"])
    assert not list(log.parent.iterdir())
    doubling.run(tmp_path / "head", files, benchmarks=["none"])
    assert list(log.parent.iterdir())

    python = numpy_only(tmp_path / "venv")
    (gap,) = doubling.measured(tmp_path / "head", how={"sandbox": Sandbox()}, python=str(python)).gaps
    assert f"sandbox hides {python}" in gap.reason


EXTENSION = """
@bench.kernel("python", build=Build("cc -shared -fPIC -O2 ../double.c -o ../double.so"))
def python(case, variant):
    import ctypes
    double = ctypes.CDLL("../double.so").twice
    y = np.empty(case.n, np.float32)
    return Call(lambda x: [double(x.ctypes, y.ctypes, len(x)), {"y": y}][1])
"""


def test_a_build_makes_each_sides_compiled_code(tmp_path):
    source = "void twice(float *x, float *y, int n) { while (n--) y[n] = 2 * x[n]; }"
    base = {"double/bench.py": BENCH.replace(doubling.CALL, EXTENSION), "double.c": source.replace("2", "two")}
    (result,) = doubling.compare(tmp_path, base, {"double.c": source}).results
    assert (result.base_status, result.status) == ("build_failed", "ok")
    assert "two" in result.base_message and result.build.time_ns > 1e6


def test_a_library_that_starts_a_thread_is_left_to_each_process(project):
    root, packages = project
    pool = "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)\npool.submit(int).result()"
    write_files(packages, {"threaded.py": pool})
    code = "from threaded import pool\ndef double(x):\n    return pool.submit(lambda: 2 * x).result()"
    (result,) = doubling.run(root, {"mylib.py": code}, python=str(root / ".venv/bin/python")).results
    assert (result.status, result.message) == ("ok", None)


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"[tool.kernwatch]\npyhton = 'x'", "tool.kernwatch.pyhton: there is no such key, only python, path"),
        (b"[tool.kernwatch]\npath = 'src'", "tool.kernwatch.path: Input should be a valid list"),
        (b"[tool.kernwatch]\npath = ['../other']", "must lie inside the repository"),
        (b"[tool.kernwatch]\npython = 'a'\nenvironment.command = 'b'", "not both"),
        (b"[tool.kernwatch]\npython = .venv", "line 2"),
        ("[tool.kernwatch]".encode("utf-16"), "not saved as UTF-8"),
        (b"[tool.kernwatch]\n" + b"#" * (1 << 20), "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistaken_table_is_named(tmp_path, data, why):
    (tmp_path / "pyproject.toml").write_bytes(data)
    with pytest.raises(BadConfiguration, match=why):
        read_configuration(tmp_path)


def test_a_table_is_read_as_editors_save_it_and_other_tools_mistakes_are_theirs(tmp_path):
    (tmp_path / "pyproject.toml").write_bytes(b"\xef\xbb\xbf[tool.kernwatch]\r\npath = ['python']\r\n")
    assert read_configuration(tmp_path).path == ["python"]
    (tmp_path / "pyproject.toml").write_text("[tool.other\n")
    assert read_configuration(tmp_path) is None

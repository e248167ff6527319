"""Children need only NumPy, and what they say is still validated."""

import subprocess
from contextlib import closing

import pytest
from typer.testing import CliRunner

from kernwatch.cli.main import app
from kernwatch.workers.host.child import Child, ChildFailed, Interpreter, Workspace
from kernwatch.workers.wire import plans as m
from tests.workers.interpreters import numpy_only


def describe(root):
    return m.Describe(root=str(root), python_path=[], folder="new", backends=["c"], full=False)


@pytest.fixture
def planner(tmp_path):
    python = numpy_only(tmp_path / "venv")
    for absent in ("pydantic", "kernwatch"):
        assert subprocess.run([python, "-I", "-c", f"import {absent}"], capture_output=True).returncode
    assert CliRunner().invoke(app, ["init", str(tmp_path / "new"), "--backend", "c"]).exit_code == 0
    with closing(Child("kernwatch.workers.children.planner", Workspace(tmp_path), python=Interpreter(python))) as child:
        yield child


def test_the_planner_runs_with_numpy_alone(planner, tmp_path):
    plan = planner.ask(describe(tmp_path), m.Plan, 60)
    case = plan.cases["c"][0]
    subject = m.Subject(backend="c", case=case.values, variant=case.variants[0].values)
    assert planner.ask(m.Prepare(subject=subject), m.Prepared, 60).buffers["x"].role == "input"
    assert m.Plan.model_validate_json(plan.model_dump_json()) == plan


@pytest.mark.parametrize(("value", "why"), [('"x" * 201', "at most 200"), ('"a\\0"', "NUL")])
def test_an_answer_is_held_to_the_limits_of_a_report(planner, tmp_path, value, why):
    with (tmp_path / "new" / "bench.py").open("a") as file:
        file.write(f"bench._name = {value}\n")
    with pytest.raises(ChildFailed, match=f"name: .*{why}"):
        planner.ask(describe(tmp_path), m.Plan, 60)

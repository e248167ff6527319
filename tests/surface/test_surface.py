"""The public surface is pinned, and the folders import each other in one direction."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from kernwatch.cli.main import app
from kernwatch.reports.backends import BACKENDS
from kernwatch.service.app import ROUTERS
from kernwatch.workers.backends import traits
from tests.surface import snapshot

ROOT = Path(__file__).parents[2]


def test_nothing_public_is_lost_or_added_by_accident():
    surface, pinned = snapshot.surface(), set(snapshot.PINNED.read_text().splitlines())
    assert sorted(pinned - surface) == [], "programs rely on these"
    assert sorted(surface - pinned) == [], "if these are meant to be public, run python -m tests.surface.snapshot"


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_backend_has_its_traits_and_its_starter(backend, tmp_path):
    assert traits(backend).driver_fix
    assert CliRunner().invoke(app, ["init", str(tmp_path / "new"), "--backend", backend]).exit_code == 0
    assert {"bench.py"} < {path.name for path in (tmp_path / "new").iterdir()}


ALLOWED = {
    "kernels": ("reports.backends",),
    "reports": (),
    "formats": ("reports",),
    "client": ("reports",),
    "workers": ("kernels", "reports", "formats"),
    "service": ("reports", "formats", "workers.task", "workers.protocol"),
    "dashboard": ("service", "reports", "formats", "workers.task"),
}


# No part imports one that is listed after it.
ORDER = {
    "workers": "task protocol settings extras wire host checkouts backends evidence children pipeline devices local "
    "agent autoscale",
    "service": "settings errors store repositories throttle context calls web access jobs fleet "
    "forges history imports pulls api app",
}


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path, prefix + alias.name) for alias in node.names)


@pytest.mark.parametrize("folder", ALLOWED)
def test_imports_run_one_way(folder):
    allowed = tuple(f"kernwatch.{name}" for name in (folder, *ALLOWED[folder]))
    for path, name in imports(folder):
        assert not name.startswith("kernwatch") or name.startswith(allowed), f"{path} imports {name}"


@pytest.mark.parametrize("folder", ORDER)
def test_subfolders_import_each_other_in_order(folder):
    order = ORDER[folder].split()
    for path, name in imports(folder):
        if name.startswith(f"kernwatch.{folder}."):
            importer = path.relative_to(ROOT / folder).parts[0].removesuffix(".py")
            assert order.index(name.split(".")[2]) <= order.index(importer), f"{path} imports {name}"
    assert len([path for path in (ROOT / folder).glob("*.py") if path.name != "__init__.py"]) <= 8


def test_every_rest_route_is_in_one_folder():
    modules = {route.endpoint.__module__ for router in ROUTERS for route in router.routes}
    assert {module.rpartition(".")[0] for module in modules} == {"kernwatch.service.api"}


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("kernwatch.cli.main", {"numpy", "pydantic", "httpx"}),
        ("kernwatch.workers.agent.worker, kernwatch.workers.local", {"fastapi", "sqlalchemy", "scipy", "pandas", "kp"}),
        ("kernwatch.service.app", {"pyopencl", "kp", "vulkan", "cuda"}),
    ],
)
def test_each_part_loads_only_what_its_host_has(modules, absent):
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert absent.isdisjoint(loaded)

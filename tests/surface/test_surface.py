"""The public surface is pinned and documented, and the folders import each other in one direction."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

from kernwatch.reports import Result
from tests.repositories import write_files
from tests.surface import snapshot
from tests.workers.running import measure_folders

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


@pytest.fixture(scope="module")
def surface():
    return snapshot.surface()


def test_nothing_public_is_lost_or_added_by_accident(surface):
    pinned = set(snapshot.PINNED.read_text().splitlines())
    assert sorted(pinned - surface) == [], "programs rely on these"
    assert sorted(surface - pinned) == [], "if these are meant to be public, run python -m tests.surface.snapshot"


def test_every_setting_command_option_route_and_field_is_documented(surface):
    wanted = {f"`{field}`" for field in Result.model_fields}
    for kind, *words in map(str.split, surface):
        if kind == "setting":
            wanted.add(words[0])
        elif kind == "command":
            wanted.update([" ".join(words[:2]), *(word for word in words if word.startswith("--"))])
        elif kind == "route":
            wanted.add(words[1].removeprefix("/api/v1"))
    manual = re.sub(r"\{\w+\}", "{}", MANUAL).replace("--no-", "--")
    wanted = {re.sub(r"\{\w+\}", "{}", text).replace("--no-", "--") for text in wanted}
    assert sorted(text for text in wanted if text not in manual) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"(?s)```.*?```", "", page.read_text())
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(("folder", "backend"), [("total", "opencl"), ("generated", "c")])
def test_the_manuals_benchmarks_run(tmp_path, folder, backend):
    write_files(tmp_path, dict(re.findall(rf"(?s)```\w+ file=({folder}/\S+)\n(.*?)```", MANUAL)))
    report = measure_folders(tmp_path, backend=backend)
    assert ([result.status for result in report.results], report.gaps) == (["ok", "ok"], [])


ALLOWED = {
    "kernels": (),
    "reports": (),
    "client": ("reports",),
    "workers": ("kernels", "reports"),
    "service": ("reports", "workers.task", "workers.protocol"),
    "dashboard": ("service", "reports", "workers.task"),
}


@pytest.mark.parametrize("folder", ALLOWED)
def test_imports_run_one_way(folder):
    allowed = tuple(f"kernwatch.{name}" for name in (folder, *ALLOWED[folder]))
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for name in (prefix + alias.name for alias in node.names):
                    assert not name.startswith("kernwatch") or name.startswith(allowed), f"{path} imports {name}"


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

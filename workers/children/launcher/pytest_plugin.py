"""Loaded by a suite's own pytest. Fails a run that took the project's code from the working tree.

An editable install leads there from both sides, which would then be the same code whatever the commits hold.
"""

import os
import sys
from pathlib import Path
from typing import Any

WORKING_TREE, OWN_ROOT = "KERNWATCH_WORKING_TREE", "KERNWATCH_SIDE"
_USAGE_ERROR = 4


def install(folder: Path) -> None:
    """pytest then loads it wherever `folder` is on Python's path. A command that sets its own path goes without."""
    (info := folder / "kernwatch_sides-1.dist-info").mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text("Name: kernwatch-sides\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[pytest11]\nkernwatch_sides = kernwatch_sides\n")
    (folder / "kernwatch_sides.py").write_bytes(Path(__file__).read_bytes())


def pytest_sessionfinish(session: Any) -> None:
    tree, own = os.environ[WORKING_TREE], os.environ[OWN_ROOT]
    allowed = tuple(f"{folder}/" for folder in (own, Path(os.__file__).parent, Path(__file__).parent))
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is type(sys) else None  # a lazy one would be loaded
        if not isinstance(file, str) or name in ("__main__", "__mp_main__") or "-packages/" in file:
            continue
        if file.startswith(f"{tree}/") and not file.startswith(allowed):
            fix = "Put its folder in `path` under [tool.kernwatch] in pyproject.toml"
            print(f"the module {name} was imported from {file}, not from the commit. {fix}", file=sys.stderr)
            session.exitstatus = _USAGE_ERROR
            return

"""The command that adds an extra to this very install."""

import shlex
import sys
from importlib.util import find_spec


def install_command(extra: str | None = None) -> str:
    """pip and uv both keep the kernwatch that is installed, wherever it came from, and add what the extra lists."""
    wanted = f"kernwatch[{extra}]" if extra else "kernwatch"
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", wanted])
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, wanted])

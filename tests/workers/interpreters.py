"""Interpreters that have NumPy and nothing of kernwatch's."""

import venv
from pathlib import Path

import numpy as np


def numpy_only(folder):
    """The path of a new virtual environment's Python."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for path in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / path.name).symlink_to(path)
    return folder / "bin" / "python"

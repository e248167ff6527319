"""Search paths, such as `LD_LIBRARY_PATH`, that lead into the user's working tree and so would serve both sides."""

import os
from pathlib import Path


def redirected(names: tuple[str, ...], working_tree: Path, root: Path) -> dict[str, str]:
    """Those of these variables that lead there, each with the side's own folder ahead of the working tree's."""
    found = {}
    for name in names:
        entries = []
        for entry in os.environ.get(name, "").split(os.pathsep):
            if entry.startswith("/") and (path := Path(entry).resolve()).is_relative_to(working_tree):
                entries.append(str(root / path.relative_to(working_tree)))
            entries.append(entry)
        if root != working_tree and (value := os.pathsep.join(entries)) != os.environ.get(name, ""):
            found[name] = value
    return found

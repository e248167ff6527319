"""Copies one commit's benchmark into another commit's checkout."""

import shutil
from pathlib import Path

from kernwatch.workers.checkouts.checkout import Checkout


def lay_over(lender: Checkout, target: Path, folder: str, replace: bool) -> set[str]:
    """Copies `folder`, or a file, from one checkout to another, and gives the files that were new there or different.

    Unless `replace` is set, files that the target has are kept, so a kernel that was there before its `bench.py` is
    compared with its older self.
    """
    source, laid = lender.root, set()
    present = [source / folder, *(source / folder).rglob("*")] if lender.files is None else []
    paths = present or (source / name for name in lender.files or ())
    for path in sorted(path for path in paths if path.is_relative_to(source / folder)):
        name = path.relative_to(source)
        copy = target / name
        # Links are copied as links and never written through, as they could lead out of a checkout.
        if not (path.is_symlink() or path.is_file()) or ".git" in name.parts or "__pycache__" in name.parts:
            continue
        if not (path.parent.resolve().is_relative_to(source) and copy.parent.resolve().is_relative_to(target)):
            continue
        if copy.is_symlink() or copy.exists():
            plain = copy.is_file() and not copy.is_symlink() and not path.is_symlink()
            if not replace or copy.is_dir() or (plain and copy.read_bytes() == path.read_bytes()):
                continue
            copy.unlink()
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy, follow_symlinks=False)
        laid.add(str(name))
    return laid

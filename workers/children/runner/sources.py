"""Which files a recipe's code depends on, so that the build cache never answers with stale code."""

import glob
import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from kernwatch.workers.wire.messages import Recipe

_INCLUDE = re.compile(rb'[#.][ \t]*(?:include|embed|incbin)\w*[ \t]*\\?["<]([^">\n\\]+)')
_COMPUTED_INCLUDE = re.compile(rb"__has_include|^[ \t]*#[ \t]*(?:include|embed)[ \t]+\w|\.incbin[ \t]*\\\"\"", re.M)
_FLAGS_NAMING_FILES = (
    *("-I", "-i", "-L", "-B", "-T", "@", "-Wl,", "-Wp,", "-X", "--include", "--pre-include", "--sysroot"),
    *("-fprofile", "-fauto-profile", "-fplugin", "-fpass-plugin", "-specs"),
)


def _closure(recipe: Recipe) -> set[Path] | None:
    """Every file that an include could mean, whatever the conditions around it."""
    pending = [Path(recipe.source), *map(Path, recipe.link)]
    folders = [pending[0].parent, *map(Path, recipe.include)]
    found: dict[Path, Path] = {}
    while pending:
        path = pending.pop()
        if not path.is_file() or path.resolve() in found:
            continue
        found[path.resolve()] = path
        text = path.read_bytes()
        if _COMPUTED_INCLUDE.search(text):
            return None
        for name in _INCLUDE.findall(text):
            pending += [folder / name.decode(errors="replace") for folder in (path.parent, *folders, Path())]
    return set(found.values())


def _digest(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(paths):
        with path.open("rb") as file:
            digest.update(bytes(path) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _declared(patterns: Iterable[str]) -> Iterator[Path]:
    for pattern in patterns:
        matches = [Path(match) for match in glob.glob(pattern, recursive=True)]  # noqa: PTH207
        if not matches:
            raise FileNotFoundError(f"the build's input {pattern} matches no file")
        for match in matches:
            yield from (path for path in (match, *match.rglob("*")) if path.is_file() and path.suffix != ".pyc")


def _by_commit(commit: str | None, files: set[Path] | None) -> str | None:
    """The files count too: a benchmark may have been laid over this commit."""
    return commit and f"{commit} {_digest(files or [])}"


def fingerprint(recipe: Recipe, commit: str | None) -> str | None:
    """What the recipe's files hold, or where they can't be told, the commit. None where nothing may be cached."""
    files = _closure(recipe)
    if any(flag.startswith(_FLAGS_NAMING_FILES) or Path(flag[:255]).exists() for flag in recipe.flags):
        return _by_commit(commit, files)
    if files is not None and recipe.command and recipe.command.inputs:
        return _digest(files | set(_declared(recipe.command.inputs)))
    opaque = (
        recipe.command
        or "/" in (recipe.compiler or "")
        or any(".so" in Path(name).suffixes for name in (recipe.source, *recipe.link))  # they load further libraries
    )
    return _by_commit(commit, files) if files is None or opaque else _digest(files)

"""Makes a process import the project's modules from one checkout, and tells where that failed.

An editable install points every process at the working tree, so that both sides would run the same code.
"""

import os
import site
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

_OURS = {"kernwatch", "__main__", "__mp_main__"}
_DEEPEST_PACKAGE = 3
_NOT_THE_PROJECTS = {
    *("third_party", "third-party", "thirdparty", "3rdparty", "vendor", "vendored", "external", "extern", "deps"),
    *("test", "tests", "examples", "docs", "stubs", "typings", "build", "node_modules", "submodules"),
}


def _offered_by(folder: Path) -> Iterator[str]:
    for path in folder.iterdir() if folder.is_dir() else ():
        if path.suffix in (".py", ".so") or os.path.isfile(path / "__init__.py"):  # noqa: PTH113  # may be unreadable
            yield path.name.partition(".")[0]


def _packages_under(folder: Path, depth: int) -> Iterator[str]:
    """Such as `python/mylib`, which only an install puts on the path."""
    for path in map(folder.joinpath, next(os.walk(folder), ("", [], []))[1]):
        if path.name.startswith(".") or path.name.lower() in _NOT_THE_PROJECTS:
            continue
        if os.path.isfile(path / "__init__.py"):  # noqa: PTH113
            yield path.name
        elif depth > 1 and not any(os.path.exists(path / mark) for mark in ("pyvenv.cfg", "conda-meta")):  # noqa: PTH110
            yield from _packages_under(path, depth - 1)


class _Loader(SourceFileLoader):
    """Keeps bytecode out of the checkout, where it would litter, and where stale bytecode may lie."""

    folder: str

    def get_code(self, fullname: str) -> CodeType | None:
        before, sys.pycache_prefix = sys.pycache_prefix, self.folder
        try:
            return super().get_code(fullname)
        finally:
            sys.pycache_prefix = before


class Project:
    """Making one puts the checkout's folders first on the path, and makes it the first finder of modules."""

    def __init__(self, root: Path, folder: Path, path: Sequence[str], working_tree: str | None, bytecode: Path) -> None:
        self._root, self._bytecode = root, str(bytecode)
        self._working_tree = Path(working_tree) if working_tree and Path(working_tree) != root else None
        self._installed = [Path(one).resolve() for one in (*site.getsitepackages(), site.getusersitepackages())]
        self._installed.append(Path(os.__file__).resolve().parent)
        twins = [twin for entry in sys.path if entry and (twin := self._twin(entry))]
        first = list(dict.fromkeys([folder, *map(Path, path), *twins, root, root / "src"]))
        sys.path[:] = [*map(str, first), *(entry for entry in sys.path if not (entry and self._twin(entry)))]
        sys.meta_path.insert(0, self)
        sys.dont_write_bytecode = False
        names = {*(name for one in first for name in _offered_by(one)), *_packages_under(root, _DEEPEST_PACKAGE)}
        self.names = names - sys.stdlib_module_names - _OURS

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] in sys.stdlib_module_names:
            return None
        spec = PathFinder.find_spec(name, path)
        if name in self.names and not (spec and spec.origin):
            spec = self._where_an_install_points(name)
        if not (spec and spec.origin and self._is_own(spec.origin)):
            return None
        if type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.origin)
            spec.loader.folder = self._bytecode
        return spec

    def files(self) -> list[str]:
        return [os.path.relpath(file, self._root) for _, file in self._modules() if self._is_own(file)]

    def libraries(self) -> list[str]:
        foreign = (name for name, file in self._modules() if not self._is_own(file) and not self._twin(file))
        return [name for name in foreign if name.partition(".")[0] not in self.names | _OURS]

    def stray(self) -> str | None:
        """Names a module of the project's that did not come from the checkout."""
        for name, file in self._modules():
            top = name.partition(".")[0]
            if top not in _OURS and not self._is_own(file) and (top in self.names or self._twin(file)):
                return (
                    f"the module {name} was imported from {file}, not from the commit that is measured. Put its folder "
                    "in `path` under [tool.kernwatch] in pyproject.toml, or if it is compiled, give a Build for it"
                )
        return None

    def _where_an_install_points(self, name: str) -> ModuleSpec | None:
        """The checkout's twin of that, if it is in the working tree."""
        for finder in sys.meta_path:
            spec = finder.find_spec(name, None) if finder is not self and hasattr(finder, "find_spec") else None
            if spec and spec.origin and spec.has_location:
                file = self._twin(spec.origin) or Path(spec.origin)
                return PathFinder.find_spec(name, [str(file.parents[file.stem == "__init__"])])
        return None

    def _modules(self) -> Iterator[tuple[str, str]]:
        for name, module in list(sys.modules.items()):
            if issubclass(type(module), ModuleType):
                file = object.__getattribute__(module, "__dict__").get("__file__")  # getattr would load a lazy one
                if isinstance(file, str) and file.startswith("/"):
                    yield name, file

    def _is_own(self, file: str) -> bool:
        return file.startswith(f"{self._root}/") and not self._is_installed(Path(file))

    def _is_installed(self, path: Path) -> bool:
        """An environment may well lie inside the working tree."""
        return any(path.is_relative_to(folder) for folder in self._installed)

    def _twin(self, file: str) -> Path | None:
        if self._working_tree is None or file.startswith(tuple(map(str, self._installed))):
            return None
        path = Path(file).resolve()
        if not path.is_relative_to(self._working_tree) or path.is_relative_to(self._root) or self._is_installed(path):
            return None
        return self._root / path.relative_to(self._working_tree)

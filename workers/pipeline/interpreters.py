"""Which Python runs a commit's `bench.py`, and the environments that commits' own commands make."""

import fcntl
import glob
import hashlib
import os
import platform
import shutil
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.checkouts.configuration import (
    FILE,
    BadConfiguration,
    Configuration,
    Environment,
    read_configuration,
)
from kernwatch.workers.host.child import Child, ChildFailed, Interpreter, Workspace
from kernwatch.workers.pipeline.planning import BenchmarkError
from kernwatch.workers.pipeline.work import Progress
from kernwatch.workers.settings import HostSettings
from kernwatch.workers.wire import calls as m

_UNUSED_DAYS = 30
_START_S = 60


@dataclass(frozen=True)
class Environments:
    """Where a task finds environments, and where it makes those that are missing."""

    folder: Path
    made_by_others: Path | None = None
    """Only read. Untrusted code may use what trusted code made, and never the other way round."""
    network: bool = False
    """In a sandbox, the command may reach the network."""


def run_command(command: m.RunCommand, workspace: Workspace, writable: Sequence[Path], given: Interpreter) -> None:
    """Runs the command with the variables and folders of `given`. Raises `ChildFailed`."""
    with closing(
        Child("kernwatch.workers.children.shell", workspace, writable, python=replace(given, path=None))
    ) as child:
        child.ask(command, m.Done, command.timeout + _START_S)


def configuration_of(checkout: Checkout) -> Configuration | None:
    try:
        return read_configuration(checkout.root)
    except BadConfiguration as error:
        raise BenchmarkError(str(error)) from None


def choose_interpreter(
    checkout: Checkout,
    configuration: Configuration,
    python: str | None,
    environments: Environments,
    workspace: Workspace,
) -> Generator[Progress, None, Interpreter]:
    """python: overrides the commit's own choice. Raises `BenchmarkError`."""
    variables = tuple(configuration.variables.items())
    if (environment := configuration.environment) and not python:
        key = _key(checkout.root, environment, configuration.variables)
        shared = environments.made_by_others
        folder = shared / key if shared and (shared / f"{key}.ready").exists() else environments.folder / key
        if not folder.with_suffix(".ready").exists():
            yield Progress(f"making the Python environment of {checkout.name}", 0, 1)
            _make(folder, environment, checkout, Interpreter(variables=variables), environments.network, workspace)
        folder.with_suffix(".ready").touch()
        return _with_its_programs(Interpreter(folder / "env/bin/python", variables, (folder,)))
    if name := python or configuration.python or HostSettings().python:
        path = _find(str(name), checkout.working_tree or checkout.root, workspace)
        return _with_its_programs(Interpreter(path, variables))
    return Interpreter(variables=variables)


def _with_its_programs(interpreter: Interpreter) -> Interpreter:
    """As if it were activated: a build command's `python` is this one, and torch finds its `ninja`."""
    assert interpreter.path is not None
    search = "PATH", os.pathsep.join([str(interpreter.path.parent), os.environ.get("PATH", os.defpath)])
    return replace(interpreter, variables=(search, *interpreter.variables))


def _find(name: str, root: Path, workspace: Workspace) -> Path:
    """Symlinks are not resolved, because a virtual environment's Python is one."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111  # pathlib's raises for an unknown user
    path = Path(shutil.which(name) or root / path) if "/" not in name else root / path
    path = path / "bin" / "python" if path.is_dir() else path
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise BenchmarkError(
            f"there is no Python at {path}. Give an interpreter that has NumPy and the benchmark's packages, with "
            f"--python or with `python` under [tool.kernwatch] in {FILE}"
        )
    if workspace.sandbox and not workspace.sandbox.shows(path):
        raise BenchmarkError(
            f"the worker's sandbox hides {path}. Start the worker with KERNWATCH_PYTHON set to it, or add its "
            "environment to KERNWATCH_SANDBOX_PATHS"
        )
    return path


def _key(root: Path, environment: Environment, variables: Mapping[str, str]) -> str:
    digest = hashlib.sha256(f"{platform.machine()} {environment.command} {sorted(variables.items())}".encode())
    for pattern in environment.inputs:
        names = glob.glob(pattern, root_dir=root, recursive=True, include_hidden=True)  # noqa: PTH207
        matches = map(root.joinpath, names)
        files = sorted({file for match in matches for file in (match, *match.rglob("*")) if file.is_file()})
        if not files:
            raise BenchmarkError(f"{FILE}: the environment's input {pattern} matches no file")
        for file in files:
            with file.open("rb") as stream:
                digest.update(bytes(file.relative_to(root)) + hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:32]


@contextmanager
def _alone(lock: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    with lock.open("w") as file:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            on_wait()
            time.sleep(0.1)
        yield


def _make(
    folder: Path, environment: Environment, checkout: Checkout, given: Interpreter, network: bool, workspace: Workspace
) -> None:
    """Builds in the final folder, since an environment cannot be moved. The command cannot write the `.ready` mark."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _alone(folder.with_suffix(".lock"), workspace.raise_if_stopped):
        if folder.with_suffix(".ready").exists():
            return
        _prune(folder.parent)
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "tmp").mkdir(parents=True)
        variables = dict.fromkeys(("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), str(folder / "env"))
        if sandbox := workspace.sandbox:  # the sandbox's home folder is small and temporary
            variables |= dict.fromkeys(("UV_CACHE_DIR", "PIP_CACHE_DIR", "CONDA_PKGS_DIRS"), str(folder / "tmp"))
            variables["UV_PYTHON_INSTALL_DIR"] = str(folder / "python")
            workspace = replace(workspace, sandbox=replace(sandbox, network=network))
        command = m.RunCommand(
            argv=["sh", "-c", environment.command], folder=str(checkout.root), timeout=environment.timeout
        )
        try:
            given = replace(given, variables=(*given.variables, *variables.items()))
            run_command(command, workspace, [checkout.root, folder], given)
            if not os.path.lexists(folder / "env/bin/python"):
                raise ChildFailed("build_failed", "it left no bin/python in $VIRTUAL_ENV", 0)
        except ChildFailed as error:
            shutil.rmtree(folder, ignore_errors=True)
            offline = (
                "\nThe sandbox had no network. A trusted job has it on a worker with KERNWATCH_SANDBOX_INSTALLS=true, "
                "and an untrusted job can use only an environment that a trusted one has made there."
            )
            hint = offline if workspace.sandbox and not network else ""
            raise BenchmarkError(f"the command that makes its environment failed: {error}{hint}") from None
        shutil.rmtree(folder / "tmp", ignore_errors=True)
        folder.with_suffix(".ready").touch()


def _prune(parent: Path) -> None:
    for mark in parent.glob("*.ready"):
        with suppress(OSError):
            if mark.stat().st_mtime < time.time() - _UNUSED_DAYS * 86_400:
                mark.unlink()
                shutil.rmtree(mark.with_suffix(""))

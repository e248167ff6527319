"""`kernwatch init`."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from kernwatch.cli.errors import refuse
from kernwatch.cli.selection import BackendName, backend_names

STARTER = Path(__file__).with_name("starter")
_KERNEL = '\n\n@bench.kernel("'


def init(
    folder: Annotated[Path, typer.Argument(help="The new benchmark's folder, which names it.")] = Path("saxpy"),
    backend: Annotated[
        list[BackendName] | None,
        typer.Option(metavar="NAME", help=f"One of {', '.join(BackendName)}. Repeatable. Default: c."),
    ] = None,
) -> None:
    """Write a working benchmark to start from."""
    backends = backend_names(backend) or ["c"]
    start, *functions = (STARTER / "saxpy.py").read_text().split(_KERNEL)
    texts = {"bench.py": _KERNEL.join([start, *(text for text in functions if text.partition('"')[0] in backends)])}
    texts |= {name: (STARTER / name).read_text() for name in re.findall(r'Kernel\(\s*"(.+?)"', texts["bench.py"])}
    if taken := [name for name in texts if (folder / name).exists()]:
        refuse(f"{folder / taken[0]} exists already; choose another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (folder / name).write_text(text)
    except OSError as error:
        refuse(f"cannot write {error.filename}: {error.strerror}")
    typer.echo(f"Wrote {', '.join(texts)} in {folder}. Next:\n")
    run = f"kernwatch run {shlex.quote(str(folder))}"
    typer.echo(f"  {run:22}  # every variant against the first")
    typer.echo(f"  {'kernwatch compare HEAD':{len(run)}}  # after a commit, and an edit to the kernel")

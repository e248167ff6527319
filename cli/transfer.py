"""`kernwatch import` and `kernwatch export`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Annotated, Literal
from zipfile import ZIP_DEFLATED, ZipFile

import typer

from kernwatch.cli.connection import Connection, accepted, call, project_path
from kernwatch.cli.errors import refuse
from kernwatch.cli.groups import with_groups
from kernwatch.cli.series import print_series

SKIPPED_SHOWN = 20


def _given(**options: object) -> dict[str, str]:
    return {name: str(value) for name, value in options.items() if value is not None}


@contextmanager
def _opened(path: Path, format_name: str) -> Iterator[IO[bytes]]:
    """asv's folder is sent as a ZIP file."""
    if str(path) == "-" or not path.is_dir():
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as stream:
            yield stream
        return
    if format_name != "asv":
        refuse(f"{path} is a folder, and only --format asv takes one")
    folders = path, path / "results", path / ".asv" / "results"
    results = next((folder for folder in folders if (folder / "benchmarks.json").is_file()), None)
    if results is None:
        refuse(f"{path} has no benchmarks.json; give asv's results folder, which is usually .asv/results")
    with TemporaryFile() as packed:
        with ZipFile(packed, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
            for file in [results / "benchmarks.json", *results.glob("*/*.json")]:
                archive.write(file, file.relative_to(results))
        packed.seek(0)
        yield packed


@with_groups
def import_(
    project: str,
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", exists=True, allow_dash=True, help="The results, asv's folder, or - for standard input."
        ),
    ],
    format_name: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help="google-benchmark, nvbench, pytest-benchmark, bencher, github-action-benchmark, asv or csv.",
        ),
    ],
    commit: Annotated[str | None, typer.Option(help="The commit that was measured, unless FILE names it.")] = None,
    timestamp: Annotated[str | None, typer.Option(help="That commit's time. Default: FILE's date, else now.")] = None,
    device: Annotated[str | None, typer.Option(help="What it ran on.")] = None,
    better: Annotated[
        Literal["lower", "higher"] | None,
        typer.Option(help="For units other than times. Default: higher for rates only."),
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="Of a CSV file. Default: utf-8.")] = None,
    decimal: Annotated[Literal["point", "comma"] | None, typer.Option(help="A CSV file's decimal mark.")] = None,
    dates: Annotated[Literal["day-first", "month-first"] | None, typer.Option(help="How to read 01/02/2024.")] = None,
    preview: Annotated[bool, typer.Option("--preview", help="Show what FILE holds, and store nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the service's answer as JSON.")] = False,
    *,
    connection: Connection,
) -> None:
    """Add another tool's results, or a CSV history, to a project."""
    import httpx

    params = _given(format=format_name, commit=commit, timestamp=timestamp, device=device, better=better)
    params |= _given(encoding=encoding, decimal=decimal, dates=dates)
    # httpx would take a pipe's size as zero, and a long history takes minutes to store.
    timeout = httpx.Timeout(600, connect=10, read=None)
    with _opened(file, format_name) as stream, connection.open() as client:
        chunks = iter(lambda: stream.read(1 << 20), b"")
        path = f"{project_path(project)}/imports" + "/preview" * preview
        response = call(client, "POST", path, params=params, content=chunks, timeout=timeout)
    if as_json:
        typer.echo(response.text)
        return
    answer = response.json()
    if preview:
        print_series(answer["series"], "measurements")
        counts = "{measurements:,} measurements of {series_count:,} series at {commits:,} commits".format(**answer)
    else:
        counts = f"{answer['imported']:,} imported, {answer['existing']:,} already there"
    typer.echo(f"{counts}, {answer['skipped_count']:,} skipped")
    for skipped in answer["skipped"][:SKIPPED_SHOWN]:
        line = f"  {skipped['place']} ({skipped['benchmark']}): {skipped['reason']}"
        typer.echo("".join(character if character.isprintable() else " " for character in line))
    if answer["skipped_count"] > SKIPPED_SHOWN:
        typer.echo(f"  and {answer['skipped_count'] - SKIPPED_SHOWN:,} more; --json lists them")
    if off_branch := answer.get("off_branch"):
        typer.echo(f"Stored, but in no series until a followed branch has the commit: {', '.join(off_branch[:10])}")


@with_groups
def export(
    project: str,
    format_name: Annotated[
        Literal["csv", "json"] | None, typer.Option("--format", help="Default: as --output is named, else csv.")
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: standard output.")] = None,
    branch: Annotated[str | None, typer.Option(help="Default: the project's default branch.")] = None,
    benchmark: Annotated[str | None, typer.Option(help="Only this benchmark.")] = None,
    no_samples: Annotated[bool, typer.Option("--no-samples", help="Leave out the raw samples.")] = False,
    *,
    connection: Connection,
) -> None:
    """Write a project's measurements as CSV or JSON."""
    import httpx

    format_name = format_name or ("json" if output and output.suffix.lower() == ".json" else "csv")
    params = _given(format=format_name, branch=branch, benchmark=benchmark, samples=not no_samples)
    with connection.open() as client:
        try:
            with client.stream("GET", f"{project_path(project)}/export", params=params) as response:
                if not response.is_success:
                    response.read()
                _write(accepted(response).iter_bytes(), output)
        except httpx.TransportError as error:
            refuse(f"the export from {client.base_url} did not finish ({error}); check that the service runs")


def _write(chunks: Iterable[bytes], output: Path | None) -> None:
    if output is None:
        sys.stdout.buffer.writelines(chunks)
        return
    try:
        if output.exists() and not output.is_file():
            with output.open("wb") as stream:
                stream.writelines(chunks)
            return
        # An earlier export stays until this one is whole.
        output = output.resolve()
        with TemporaryDirectory(dir=output.parent) as folder:
            partial = Path(folder, output.name)
            with partial.open("wb") as stream:
                stream.writelines(chunks)
            partial.replace(output)
    except OSError as error:
        refuse(f"cannot write {output}: {error.strerror}")

"""`kernwatch comment`: a report as the one comment on a pull request, from any CI."""

import json
import os
import re
import sys
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kernwatch.cli.errors import refuse

if TYPE_CHECKING:
    from kernwatch.reports import Report
    from kernwatch.service.forges.contract import Forge
    from kernwatch.service.forges.registry import ForgeKind

MAX_REPORT_BYTES = 512 * 2**20

ForgeOption = Annotated[Literal["github", "gitlab"], typer.Option(help="Where the repository is.")]


@dataclass(frozen=True)
class _Variables:
    """What is read from the environment for a forge, and the words for when it is wrong."""

    token: str
    addresses: tuple[str, ...]
    example: str
    requests: str
    rights: str


_VARIABLES = {
    "github": _Variables(
        "GITHUB_TOKEN",
        ("GITHUB_API_URL",),
        "https://HOST/api/v3",
        "pull requests",
        "write access to pull requests. In Actions it is read-only on a fork's pull request: see the recipe for forks "
        "in docs/action.md.",
    ),
    "gitlab": _Variables(
        "GITLAB_TOKEN",
        ("GITLAB_API_URL", "CI_API_V4_URL"),
        "https://HOST/api/v4",
        "merge requests (CI_JOB_TOKEN may not)",
        "the scope `api` and at least the Reporter role: see docs/gitlab.md.",
    ),
}


def comment(
    report: Annotated[Path, typer.Argument(metavar="REPORT.json", help="What --json printed; - for standard input.")],
    repo: Annotated[str | None, typer.Option(metavar="OWNER/NAME", help="With any subgroups on GitLab.")] = None,
    pr: Annotated[int | None, typer.Option(metavar="N", min=1, help="The pull or merge request's number.")] = None,
    head: Annotated[
        str | None,
        typer.Option(metavar="SHA", help="Post only where this is still the head; without --pr, on any pull request."),
    ] = None,
    key: Annotated[str, typer.Option(help="Reports with different keys get a comment each.")] = "default",
    url: Annotated[str | None, typer.Option(help="Where the comment links to for the full report.")] = None,
    retry_for: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long to wait out rate limits and outages.")
    ] = 300,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the comment instead of posting it.")] = False,
    forge: ForgeOption = "github",
) -> None:
    """Post or update a pull request's comment. Uses GITHUB_TOKEN and GITHUB_API_URL, or the same for GITLAB."""
    from kernwatch.reports.markdown import render_comment
    from kernwatch.service.forges.contract import KEY_PATTERN, Forbidden, ForgeError, Missing, Unavailable, retry_delay
    from kernwatch.service.forges.registry import FORGES

    if not re.fullmatch(KEY_PATTERN, key):
        refuse(f"--key {key!r} must be up to 100 letters, digits, dots, dashes and underscores.")
    if head is not None and not re.fullmatch("[0-9a-fA-F]{7,64}", head):
        refuse(f"--head {head!r} must be a commit's SHA.")
    if url is not None and not re.fullmatch(r"https?://[^\s<>]{1,2000}", url):
        refuse(f"--url {url!r} must be an http or https address without spaces.")
    body = render_comment(_read(report), url=url)
    if dry_run:
        typer.echo(body, nl=False)
        return
    if repo is None or not (pr or head):
        refuse("Say where to post, with --repo OWNER/NAME and --pr N.")
    kind, variables = FORGES[forge], _VARIABLES[forge]
    remote, sign = _connect(kind, variables, repo), kind.sign
    deadline = time.monotonic() + retry_for
    for failures in count(1):
        try:
            numbers = _targets(remote, pr, head)
            for number in numbers:
                remote.put_comment(number, key, body)
                typer.echo(f"The comment on {repo}{sign}{number} is up to date.")
        except Unavailable as error:
            if time.monotonic() + (delay := retry_delay(error, failures)) > deadline:
                refuse(f"{error}. The next try would be in {delay:.0f} s: run this again later, or raise --retry-for.")
            typer.echo(f"{error}. Trying again in {delay:.0f} s.", err=True)
            time.sleep(delay)
        except Forbidden as error:
            refuse(f"{error}. {variables.token} needs {variables.rights}")
        except Missing as error:
            refuse(f"{error}. Check --repo and --pr, and that {variables.token} can see the repository.")
        except ForgeError as error:
            refuse(str(error))
        else:
            if not numbers:
                which = f"{sign}{pr}" if pr else "an open pull request"
                typer.echo(f"Not posted: {head} is not the head of {which} now.")
            return


def _targets(forge: "Forge", pr: int | None, head: str | None) -> list[int]:
    if head is None:
        return [pr] if pr else []
    pulls = [forge.pull(pr)] if pr else forge.open_pulls()
    return [pull.number for pull in pulls if pull.head.startswith(head.lower())]


def _connect(kind: "ForgeKind", variables: _Variables, repo: str) -> "Forge":
    from pydantic import HttpUrl, ValidationError

    from kernwatch.service.forges.contract import ForgeError

    if not re.fullmatch(kind.repository_pattern, repo):
        refuse(f"--repo {repo!r} must look like {kind.repository_form}.")
    if not (token := os.environ.get(variables.token)):
        refuse(f"Set {variables.token} to a token that may write to the repository's {variables.requests}.")
    variable = next(filter(os.environ.get, variables.addresses), None)
    try:
        return kind.with_token(str(HttpUrl(os.environ[variable])) if variable else None, token, repo)
    except ValidationError:
        refuse(f"{variable} must be an http or https address, such as {variables.example}.")
    except ForgeError as error:
        refuse(f"{variables.token}: {error}")


def _read(path: Path) -> "Report":
    from pydantic import ValidationError

    from kernwatch.reports import Report

    advice = "Give the output of `kernwatch compare --json` or `kernwatch run --json`."
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            content = file.read(MAX_REPORT_BYTES + 1)
        if len(content) > MAX_REPORT_BYTES:
            refuse(f"{path} is larger than the limit of {MAX_REPORT_BYTES // 2**20} MiB.")
        # Unlike pydantic's parser, this one reads the UTF-16 that PowerShell's `>` writes.
        return Report.model_validate(json.loads(content))
    except OSError as error:
        refuse(f"Cannot read {path}: {error.strerror}.")
    except ValidationError as error:
        first = error.errors()[0]
        refuse(f"{path} is not a report: {'.'.join(map(str, first['loc'])) or 'top level'}: {first['msg']}. {advice}")
    except (ValueError, RecursionError) as error:
        refuse(f"{path} is not JSON: {error}. {advice}")

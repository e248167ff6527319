"""Reading `/kernwatch …` from a comment."""

import re
import shlex
from dataclasses import dataclass, field

from pydantic import ValidationError

from kernwatch.reports.markup import code
from kernwatch.service.jobs.requests import JobRequest

MAX_COMMAND = 1000
_USAGE = "The commands are `run`, `cancel`, `approve SHA` and `accept SHA REASON`."
_FLAGS = {"--benchmark": "benchmarks", "--case": "cases", "--variant": "variants"}
_JOB_FLAGS = {"--backend": "backends", "--device": "devices"}
# What phones and word processors make of quotes and double dashes.
_PLAIN = str.maketrans({"“": '"', "”": '"', "‘": "'", "’": "'", "—": "--", "–": "--"})


class Refused(Exception):
    """Its text is Markdown for the comment."""


@dataclass(frozen=True)
class Run:
    filters: dict[str, list[str]] = field(default_factory=dict)
    full: bool = False

    def narrow(self, request: JobRequest) -> JobRequest:
        job = request.model_dump()
        job["options"]["full"] |= self.full
        for name, values in self.filters.items():
            (job if name in _JOB_FLAGS.values() else job["options"])[name] = values
        try:
            return JobRequest.model_validate(job)
        except ValidationError as error:
            first = error.errors()[0]
            raise Refused(f"{code(str(first['input']))} is not valid: {code(first['msg'])}.") from None


@dataclass(frozen=True)
class Cancel:
    pass


@dataclass(frozen=True)
class Approve:
    sha: str


@dataclass(frozen=True)
class Accept:
    sha: str
    reason: str


Command = Run | Cancel | Approve | Accept


def command_text(body: str) -> str | None:
    """Only a comment's first line counts, so nothing quoted in one, a compiler's output say, is ever a command."""
    line = body.lstrip().partition("\n")[0].replace("\0", "").strip()
    found = re.fullmatch(r"/kernwatch(?:\s+(.*))?", line[: 2 * MAX_COMMAND], re.IGNORECASE)
    return (found[1] or "") if found else None


def parse_command(text: str) -> Command:
    if len(text) > MAX_COMMAND:
        raise Refused(f"A command may have up to {MAX_COMMAND:,} characters.")
    verb, sha, rest = [*text.split(maxsplit=2), "", "", ""][:3]
    sha = sha.strip("`").lower()
    match verb.lower():
        case "run":
            return _parse_run(text.strip()[len(verb) :])
        case "cancel" if not sha:
            return Cancel()
        case "approve":
            # A commit that shares a short prefix with another takes seconds to make.
            if not re.fullmatch("[0-9a-f]{40,64}", sha):
                raise Refused("`approve` needs the whole SHA of the commit that you have read.")
            return Approve(sha)
        case "accept":
            if not (re.fullmatch("[0-9a-f]{7,64}", sha) and rest):
                raise Refused("`accept` needs the commit and a reason: `/kernwatch accept SHA REASON`.")
            return Accept(sha, rest)
    raise Refused(_USAGE)


def _parse_run(text: str) -> Run:
    try:
        words = iter(shlex.split(text.translate(_PLAIN)))
    except ValueError as error:
        raise Refused(f"{error}.") from None
    filters: dict[str, list[str]] = {}
    full = False
    for word in words:
        flag, equals, value = word.partition("=")
        if word == "--full":
            full = True
        elif not word.startswith("-"):
            filters.setdefault("benchmarks", []).append(word)
        elif name := (_FLAGS | _JOB_FLAGS).get(flag):
            if not (value := value if equals else next(words, "")):
                raise Refused(f"`{flag}` needs a value.")
            filters.setdefault(name, []).append(value)
        else:
            known = ", ".join(f"`{each}`" for each in (*_FLAGS, *_JOB_FLAGS, "--full"))
            raise Refused(f"`run` has no {code(word)}. It takes {known}.")
    return Run(filters, full)

"""Why a run measured nothing: which filter left out the last of its kernels, and what there is to choose from."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Literal, get_args

from pydantic import Field

from kernwatch.reports.markup import code
from kernwatch.reports.models import MAX_NAME, Model, Name, clip

Stage = Literal["benchmark", "backend", "device", "case", "variant"]
"""In the order in which they narrow a run."""

MAX_NAMES = 40


class Unmatched(Model):
    """A benchmark that the filters left out entirely."""

    stage: Stage
    names: Annotated[list[Name], Field(max_length=MAX_NAMES + 1)]
    """What the filter could have matched. For `backend`, those that were tried; for `device`, the kind that is needed.
    """

    @classmethod
    def of(cls, stage: Stage, names: Iterable[str]) -> "Unmatched":
        return cls(stage=stage, names=[clip(name, MAX_NAME) for name in list(dict.fromkeys(names))[: MAX_NAMES + 1]])


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(code, names[:MAX_NAMES])) + ", and more" * (len(names) > MAX_NAMES)


def why_nothing(filters: Mapping[Stage, Sequence[str]], found: Iterable[Unmatched]) -> str:
    """Explains the last filter that any benchmark reached, since that benchmark is probably the one that was meant."""
    found = list(found)
    if not found:
        given = " and ".join(f"the {stage} filter {_listed(values)}" for stage, values in filters.items() if values)
        return clip(f"No kernel matches {given}." if given else "No benchmark has a kernel for these devices.")
    stage = max((each.stage for each in found), key=get_args(Stage).index)
    names = list(dict.fromkeys(name for each in found if each.stage == stage for name in each.names))
    if stage == "backend":
        among = f" that matches {_listed(filters['benchmark'])}" if filters.get("benchmark") else ""
        return clip(f"No benchmark{among} has a kernel for the backends that were tried: {_listed(names)}.")
    if stage == "device":
        return f"The benchmark program runs on a {' or a '.join(names)}, and no such device was tried."
    offered = f"The {stage}s are: {_listed(names)}." if any(names) else f"These benchmarks name no {stage}s."
    full = "" if stage == "benchmark" else " A full run may have more."
    return clip(f"The {stage} filter {_listed(filters.get(stage, ()))} matches no {stage}. {offered}{full}")

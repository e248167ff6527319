"""Which variant is compared with which."""

from collections.abc import Sequence

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import Values, label
from kernwatch.reports.unmatched import Stage
from kernwatch.workers.task import Options
from kernwatch.workers.wire.messages import Plan, PlannedVariant

Match = tuple[PlannedVariant | None, PlannedVariant | None]
"""Base's variant and head's."""


def key(values: Values) -> str:
    return label(dict(sorted(values.items())))


def across_commits(
    base: list[PlannedVariant], head: list[PlannedVariant], base_first: Values, head_first: Values
) -> list[Match]:
    """Pairs each variant with the same one in base. An axis that one commit lacks counts as its first value there.

    If head's baseline variant is new, it is paired with base's, so that changing a tuned value gets a verdict.
    """
    old = {key(head_first | variant.values): variant for variant in base}
    new = {key(base_first | variant.values): variant for variant in head}
    matches: list[Match] = [(old.get(values), variant) for values, variant in new.items()]
    if base and head and matches[0][0] is None:
        matches[0] = base[0], head[0]
    met = {id(variant) for variant, _ in matches}
    return matches + [(variant, None) for variant in base if id(variant) not in met]


def against_baseline(variants: list[PlannedVariant]) -> list[Match]:
    return [(variants[0] if index else None, variant) for index, variant in enumerate(variants)]


def last_stage(plan: Plan, backends: Sequence[Backend], options: Options) -> tuple[Stage, Sequence[str]]:
    """For a plan that the filters left empty: which filter removed its last kernel, and the names on offer there."""
    cases = [case for backend in backends for case in plan.cases.get(backend, []) if case.variants]
    if not cases:
        return "backend", backends
    if wanted := [case for case in cases if options.wants_case(case.values)]:
        return "variant", [label(variant.values) for case in wanted for variant in case.variants]
    return "case", [label(case.values) for case in cases]

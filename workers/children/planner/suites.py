"""Turns a `Suite` into plain data."""

from collections.abc import Sequence
from pathlib import Path

from kernwatch.kernels._kernel import StrPath
from kernwatch.kernels._suite import Suite
from kernwatch.workers.children.planner.launches import describe_build
from kernwatch.workers.wire.plans import Plan, PlannedCase, PlannedSuite, PlannedVariant


def _command(command: str | Sequence[StrPath]) -> str | list[str]:
    return command if isinstance(command, str) else list(map(str, command))


def plan_suite(suite: Suite, root: Path, folder: Path) -> Plan:
    """It has one case, which stands for the entries: those are known only once it is built."""
    nvbench = suite.format == "nvbench"
    whole = PlannedCase(values={}, variants=[PlannedVariant(values={}, launches=[])], bytes=None, operations=None)
    return Plan(
        name=suite.name,
        threshold=suite.threshold,
        cache="cold" if nvbench else "warm",
        harmless_feedback=True,
        check="",
        first_values={},
        cases={"command": [whole]},
        suite=PlannedSuite(
            command=_command(suite.command),
            format=suite.format,
            pattern=suite.pattern,
            build=describe_build(suite.build, root, folder) if suite.build else None,
            check=_command(suite.check) if suite.check else None,
            device=suite.device or ("gpu" if nvbench else None),
        ),
    )

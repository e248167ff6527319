"""A case's inputs and expected outputs: those that are timed, and others.

A side's first process makes them as it would for a kernel, and keeps them in files, since a reference can be slow.
A large problem that was made on the GPU stays there, and each process makes it again.
"""

import copy
import hashlib
import json
import operator
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from kernwatch.kernels import Benchmark, Parameters
from kernwatch.kernels._kernel import Array
from kernwatch.reports.terms import clip, label
from kernwatch.workers.children.planner import power
from kernwatch.workers.children.planner.libraries import Native, marked, narrow_type
from kernwatch.workers.children.planner.on_host import Form, OnHost, forms_of, native_expected, native_inputs, restored
from kernwatch.workers.children.planner.problem import (
    BEFORE,
    SEED,
    SLACK,
    Problem,
    make_inputs,
    module_state,
    seed_global_generators,
)
from kernwatch.workers.children.planner.tolerance import is_float, tolerance_of
from kernwatch.workers.wire.calls import Posed
from kernwatch.workers.wire.records import Values


@dataclass
class Draw:
    """One of a case's problems."""

    number: int
    """As `Problem.draw`."""
    inputs: dict[str, Native]
    input_forms: dict[str, Form]
    expected: dict[str, Native] = field(default_factory=dict)
    expected_forms: dict[str, Form] = field(default_factory=dict)
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The rtol and atol of each output that is of floats."""


def _save(arrays: dict[str, Array], stem: Path) -> list[tuple[str, str | None, bool]]:
    listing = []
    for index, (name, array) in enumerate(arrays.items()):
        narrow, masked = narrow_type(array.dtype), np.ma.isMaskedArray(array)
        np.save(f"{stem}-{index}.npy", np.asarray(array).view(np.float32 if narrow else array.dtype))
        if masked:
            np.save(f"{stem}-{index}-mask.npy", np.ma.getmaskarray(array))
        listing.append((name, narrow, masked))
    return listing


def _load(listing: list[tuple[str, str | None, bool]], stem: Path) -> dict[str, Array]:
    arrays = {}
    for index, (name, narrow, masked) in enumerate(listing):
        array = np.asarray(np.load(f"{stem}-{index}.npy", mmap_mode="r"))
        array = marked(array, narrow) if narrow else array
        arrays[name] = np.ma.MaskedArray(array, np.load(f"{stem}-{index}-mask.npy")) if masked else array
    return arrays


class CaseProblems:
    def __init__(self, bench: Benchmark, case: Values, folder: Path, release: Callable[[], None]) -> None:
        self.bench, self.case, self._folder, self._release_unused = bench, Parameters(case), folder, release
        self.on_host = OnHost(bench)

    @cached_property
    def problem(self) -> Problem:
        """The final judge of an answer. It is costly to make, so timing processes make it only when in doubt."""
        state = module_state(self.bench)
        problem = Problem(self.on_host.bench, self.case, make_inputs(self.on_host.bench, self.case))
        after = module_state(self.bench)
        problem.repeatable = len(state) == len(after) and all(map(operator.is_, state, after))
        return problem

    @cached_property
    def _listing(self) -> dict[str, Any]:
        listing: dict[str, Any] = json.loads((self._folder / "listing.json").read_text())
        return listing

    @property
    def other(self) -> int | None:
        """The number of a draw with other inputs."""
        return next((int(number) for number in self._listing["draws"] if int(number) != SEED), None)

    @property
    def sampled(self) -> bool:
        return bool(self._listing["sampled"])

    def pose(self) -> Posed:
        problem, on_host = self.problem, self.on_host
        doubts = power.judge(problem)
        other = problem.drawn(BEFORE) if on_host.sampled else next(problem.unseen(BEFORE), None)
        self._folder.mkdir(parents=True, exist_ok=True)
        problem.export(self._folder / "problem.npz")
        listing = {
            "sampled": on_host.sampled,
            "forms": [{name: asdict(form) for name, form in forms.items()} for forms in self._forms],
            "draws": {one.draw: self._kept(one, problem) for one in (problem, other) if one},
        }
        (self._folder / "listing.json").write_text(json.dumps(listing))
        self._release()
        return Posed(
            inputs=problem.inputs.fingerprint,
            expected=problem.expected.fingerprint,
            nbytes=max(on_host.nbytes, problem.nbytes),
            doubts=list(map(clip, doubts)),
        )

    def draw(self, number: int) -> Draw:
        kept = self._listing["draws"][str(number)]
        forms = [{name: Form(**form) for name, form in forms.items()} for forms in self._listing["forms"]]
        if "inputs" in kept:
            inputs, expected = (_load(kept[part], self._folder / f"{part}{number}") for part in ("inputs", "expected"))
        else:
            inputs = self.inputs_alone(number).inputs
            expected = native_expected(self.bench, self.case, restored(inputs, forms[0]))
            self._release()
        return Draw(number, inputs, forms[0], expected, forms[1], kept["limits"])

    def inputs_alone(self, seed: int) -> Draw:
        seed_global_generators(seed)
        inputs = native_inputs(self.bench, self.case, np.random.default_rng(seed))
        return Draw(seed, inputs, forms_of(inputs))

    def difference(self, other: Path) -> str | None:
        """From the problem that another side keeps in its folder of problems."""
        return self.problem.differs_from(str(other / self._folder.name / "problem.npz"))

    @property
    def _forms(self) -> tuple[dict[str, Form], dict[str, Form]]:
        return self.on_host.input_forms, self.on_host.expected_forms

    def _kept(self, one: Problem, timed: Problem) -> dict[str, Any]:
        slack = SLACK if self.on_host.sampled and one is not timed else 1
        floats = {name: array for name, array in one.expected.items() if is_float(array)}
        limits = {name: [slack * x for x in tolerance_of(array, *one.tolerances)] for name, array in floats.items()}
        if self.on_host.sampled or not timed.repeatable:  # where it is not, a call may need what `inputs` leaves
            return {"limits": limits}
        parts = {"inputs": dict(one.inputs), "expected": dict(one.expected)}
        return {"limits": limits} | {part: _save(parts[part], self._folder / f"{part}{one.draw}") for part in parts}

    def _release(self) -> None:
        """Frees the reference's memory, or an uninitialised array in the call could still hold the right answer."""
        self.on_host.let_go()
        self._release_unused()


class Problems:
    """Of all cases. Only the latest is held in memory. release: gives the libraries' unused memory back to the GPU."""

    def __init__(self, bench: Benchmark, folder: Path, release: Callable[[], None]) -> None:
        self.bench, self._folder, self._release = copy.copy(bench), folder, release
        self._latest: dict[str, CaseProblems] = {}

    def of_case(self, case: Values) -> CaseProblems:
        name = hashlib.sha256(label(dict(sorted(case.items()))).encode()).hexdigest()[:32]
        if name not in self._latest:
            self._latest = {name: CaseProblems(self.bench, case, self._folder / name, self._release)}
        return self._latest[name]

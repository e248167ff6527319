"""Whether a benchmark's check could tell a wrong kernel from a right one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.kernels import Benchmark, Parameters
from kernwatch.workers.children.planner.power import judge
from kernwatch.workers.children.planner.problem import AFTER, BEFORE, Problem, make_inputs

PARTICLE = np.dtype([("pos", "f4"), ("vel", "f4"), ("id", "i4")])


def problem(inputs, reference, check=None, **options):
    bench = Benchmark([{}], **options)
    bench.inputs(lambda case, rng: inputs(rng))
    bench.reference(lambda case, given: reference(**given))
    if check:
        bench.check(lambda case, given, actual, expected: check(actual, expected))
    return Problem(bench, Parameters({}), make_inputs(bench, Parameters({})))


def floats(rng):
    return {"x": rng.random(256, np.float32)}


def particles(rng, as_table):
    p = np.zeros(256, PARTICLE)
    p["pos"], p["vel"] = rng.uniform(50, 100, 256), rng.uniform(-1, 1, 256)
    return {"p": np.stack([p["pos"], p["vel"]], 1) if as_table else p}


def step(p, move=True):
    pos, vel = (p["pos"], p["vel"]) if p.dtype.names else p.T
    pos += move * vel * np.float32(1e-3)
    vel -= np.float32(0.01)
    return {"p": p}


@pytest.mark.parametrize(("as_table", "part"), [(False, "p.pos"), (True, "p[..., 0]")])
def test_a_field_that_is_never_updated_is_wrong_though_within_tolerance(as_table, part):
    held = problem(lambda rng: particles(rng, as_table), step)
    assert held.objection(step(held.inputs["p"])) is None
    assert held.objection(step(held.inputs["p"], move=False)).startswith(f"{part} was never updated")
    assert judge(held) == [f"{part} changes by less than the tolerance, so a wrong update would pass: lower rtol"]


def test_a_field_that_only_the_references_rounding_changes_may_be_left_alone():
    def rounds(p):
        p["pos"] = np.nextafter(p["pos"], np.float32(0))
        return step(p, move=False)

    held = problem(lambda rng: particles(rng, False), rounds)
    assert held.objection(step(held.inputs["p"], move=False)) is None


@pytest.mark.parametrize(
    ("draw", "dtype", "weak"), [("random", "f2", True), ("standard_normal", "f2", False), ("random", "f4", False)]
)
def test_a_long_product_of_one_signed_halves_hides_a_dropped_tile(draw, dtype, weak):
    held = problem(
        lambda rng: {name: getattr(rng, draw)(shape).astype(dtype) for name, shape in [("a", (16, 8192)), ("x", 8192)]},
        lambda a, x: {"y": (a.astype(float) @ x).astype(dtype)},
    )
    said = "a kernel that left out the last 32 of a's 8192 (axis 1) would pass"
    assert [doubt.partition(":")[0] for doubt in judge(held)] == [said] * weak


@pytest.mark.parametrize(
    ("parts", "doubt"),
    [
        ({"reference": lambda x: {"y": np.maximum(x - 2, 0)}}, "y is the same for other inputs"),
        ({"reference": lambda x: {"y": x * np.float32("inf")}}, "all of y is NaN or infinite"),
        ({"reference": lambda x: {"x": np.abs(x)}}, "the reference leaves x as it was"),
        ({"reference": lambda x: {"y": np.stack([x, x + 1, x / 1e6], 1)}}, "zeros would pass for y[..., 2]"),
        ({"reference": lambda x: {"y": np.rec.fromarrays([x, x / 1e6])}, "atol": 1e-3}, "zeros would pass for y.f1"),
        (
            {"reference": lambda x: {"y": x, "z": -x}, "check": lambda got, want: np.allclose(got["y"], want["y"])},
            "the check would pass if z were never written",
        ),
        (
            {"reference": lambda x: {"y": x}, "check": lambda got, want: np.allclose(got["y"], want["y"], atol=1)},
            "the check would pass if y were zeros",
        ),
        (
            {"reference": lambda x: {"y": x + 1}, "inputs": lambda rng: {"x": np.arange(9)}},
            "a kernel that remembered its answer would pass: draw the inputs from rng",
        ),
    ],
)
def test_a_weak_check_runs_with_a_note(parts, doubt):
    (said,) = judge(problem(**{"inputs": floats} | parts))
    assert said.startswith(doubt)


def test_a_flag_beside_the_answer_and_a_benchmark_without_inputs_are_not_doubted():
    assert judge(problem(floats, lambda x: {"y": 2 * x, "error": np.int32(0)})) == []
    assert judge(problem(lambda rng: {}, lambda: {"y": np.arange(9)})) == []


@pytest.mark.parametrize("check", [None, lambda got, want: np.allclose(got["y"], want["y"], 1e-4, 0)])
def test_new_inputs_excuse_a_near_miss_and_no_more(check):
    held = problem(floats, lambda x: {"y": x + 1}, check)
    other = next(held.unseen(BEFORE))
    assert held.objection({"y": held.expected["y"] * 1.0003})
    assert other.objection({"y": other.expected["y"] * 1.0003}) is None
    assert other.objection({"y": other.expected["y"] * 1.2})


def test_scaled_inputs_condemn_only_the_old_answer():
    held = problem(lambda rng: {"x": np.linspace(1, 2, 9)}, lambda x: {"y": x})
    other = next(held.unseen(AFTER))
    assert "repeated its earlier answer" in other.objection(held.expected)
    assert other.objection({"y": other.expected["y"] + 1}) is None


def test_a_reference_that_fails_for_another_seed_fails_no_kernel():
    first = floats(np.random.default_rng(0))["x"].argmax()
    held = problem(floats, lambda x: {"y": x} if x.argmax() == first else 1 / 0)
    assert [other.draw for other in held.unseen(BEFORE)] == [-1]


@given(st.sampled_from(["f2", "f4", "f8", "i4", "c8"]), st.integers(1, 40), st.integers(1, 20), st.data())
def test_the_references_answer_always_passes_and_one_far_element_never_does(dtype, rows, width, data):
    held = problem(lambda rng: {"x": rng.uniform(1, 99, (rows, width)).astype(dtype)}, lambda x: {"x": x * 2})
    for one in (held, *(other for other in held.unseen(BEFORE) if other.draw > 0)):
        actual = dict(one.expected)
        assert one.objection(actual) is None
        actual["x"].flat[data.draw(st.integers(0, rows * width - 1))] = -500
        assert one.objection(actual)


@pytest.mark.parametrize(("dtype", "rtol"), [("f2", 1e-2), ("f4", 1e-4), ("f8", 1e-9)])
def test_every_output_is_held_to_the_manuals_tolerance(dtype, rtol):
    ones = np.ones(4, dtype)
    held = problem(lambda rng: {}, lambda: {"first": ones, "last": ones})
    assert held.objection({"first": ones, "last": ones + 1.5 * rtol}) is None
    assert held.objection({"first": ones, "last": ones + 2.5 * rtol}).startswith("last[0] is 1.0")
    assert held.objection({"first": ones, "last": ones * np.nan}).startswith("last[0] is nan")

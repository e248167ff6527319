"""What an ordinary `bench.py` may do by accident: no wrong kernel passes by it, and no right one is called wrong."""

import copy

import numpy as np
import pytest

from kernwatch.kernels import Benchmark, Buffer, Build, Kernel, Parameters
from kernwatch.workers.children.planner import layout, power
from kernwatch.workers.children.planner.problem import Problem, make_inputs
from kernwatch.workers.children.planner.space import Space
from kernwatch.workers.children.planner.tolerance import first_difference
from kernwatch.workers.wire.messages import Outputs
from tests.repositories import write_files
from tests.workers import scale
from tests.workers.running import compare_files, measure_folders

X = np.linspace(1, 2, 12, dtype=np.float32).reshape(3, 4)


def problem(expected, inputs=None, check=None, **options):
    bench = Benchmark([{}], **options)
    bench.inputs(lambda case, rng: inputs or {"x": X})
    bench.reference(lambda case, inputs: expected)
    if check:
        bench.check(check)
    made = Problem(bench, Parameters({}), make_inputs(bench, Parameters({})))
    power.judge(made)
    return made


def objection(problem, tmp_path, left):
    """What the planner says of a kernel that left these bytes in `y`."""
    left.tofile(tmp_path / "y")
    outputs = Outputs(files={"y": str(tmp_path / "y")}, poison=0xFF)
    return problem.objection(layout.unpacked(problem, [Kernel("k.c", args=[Buffer("y")])], outputs), outputs.poison)


@pytest.mark.parametrize(("dtype", "filler"), [("f4", -1e9), ("f4", np.finfo("f4").min), ("f2", -65504), ("f8", 1e300)])
def test_a_filler_in_most_of_an_output_excuses_no_error_in_the_rest(dtype, filler):
    expected = np.where(np.tri(16, k=-4), np.linspace(1, 2, 16), filler).astype(dtype)
    actual = np.where(np.tri(16, k=-4), expected + 0.5, expected)
    assert first_difference("y", expected.copy(), expected) is None
    assert first_difference("y", actual, expected).startswith("y[4, 0] is 1.5")


def test_a_large_figure_excuses_no_error_in_the_small_one_beside_it():
    assert first_difference("y", np.float32([1e6, 0.7]), np.float32([1e6, 0.5])).startswith("y[1] is 0.7")


def test_tiny_halves_may_round_the_other_way_but_not_be_zero():
    expected = np.full(4, 1e-6, np.float16)
    assert first_difference("y", np.nextafter(expected, np.float16(1)), expected) is None
    assert first_difference("y", np.zeros_like(expected), expected)


def test_the_last_element_of_a_large_output_counts():
    expected = np.ones((3, 700_001), np.float32)
    actual = expected.copy()
    actual[-1, -1] = 2
    assert first_difference("y", actual, expected).startswith("y[2, 700000] is 2.0")


@pytest.mark.parametrize(
    "expected",
    [
        X.T,
        X[:, ::2],
        np.broadcast_to(X[0], (2, 4)),
        np.float32(3),
        np.int64(3),
        np.bool_(True),
        X.astype(np.complex64) * 1j,
        np.float16([np.nan, np.inf, -np.inf, 0, 6e-8]),
        np.uint64([2**64 - 2]),
        np.ma.masked_greater(X.T, 1.5),
        np.array([(1, 2.5)], np.dtype([("key", "u1"), ("value", "f8")], align=True)),
    ],
    ids=lambda array: f"{array.dtype.name}{array.shape}",
)
def test_any_array_is_right_in_row_major_order_and_wrong_unwritten(tmp_path, expected):
    held = problem({"y": expected}, rtol=1e-3)
    assert objection(held, tmp_path, np.ascontiguousarray(expected)) is None
    assert objection(held, tmp_path, np.full(expected.nbytes, 0xFF, np.uint8))


def test_tolerances_that_would_pass_zeros_or_a_missed_update_are_refused():
    with pytest.raises(ValueError, match="zeros would pass for 'y'"):
        problem({"y": X / 1000}, atol=1e-2)
    with pytest.raises(ValueError, match="does nothing would pass for 'x'"):
        problem({"x": X - 1e-5, "y": X})


def test_a_check_that_returns_an_errors_size_passes_nothing(tmp_path):
    held = problem({"y": X}, check=lambda case, inputs, actual, expected: abs(actual["y"] - expected["y"]).max())
    with pytest.raises(TypeError, match="a check returns a bool"):
        objection(held, tmp_path, X + 1)


def test_a_buffer_has_one_layout(tmp_path):
    def prepare(first, later):
        launches = [Kernel("k.c", args=[Buffer("x", pack=pack), Buffer("y")]) for pack in (first, later)]
        return layout.prepare(problem({"y": X}), launches, tmp_path).buffers

    assert prepare(np.transpose, lambda x: x.T) == prepare(np.transpose, None)
    with pytest.raises(ValueError, match="where it is first used"):
        prepare(None, np.transpose)
    with pytest.raises(ValueError, match="packed in two ways"):
        prepare(np.flipud, np.transpose)
    with pytest.raises(TypeError, match="pack gave 'x' as 1 elements of object"):
        prepare(lambda x: x.sort(), None)


def test_inputs_from_numpys_global_generator_are_the_same_problem(tmp_path):
    files = scale.files(
        inputs='{"x": np.random.rand(case.n).astype(np.float32) + SHIFT}', more="SHIFT = np.random.rand()"
    )
    (result,) = compare_files(tmp_path, files, {}).results
    assert (result.status, result.verdict, result.identical) == ("ok", "same", True)


def test_a_bench_py_in_utf_16_is_a_mistake_and_not_another_programs(tmp_path):
    write_files(tmp_path, scale.files())
    (tmp_path / "scale/bench.py").write_text(scale.bench()["scale/bench.py"], encoding="utf-16")
    (gap,) = measure_folders(tmp_path).gaps
    assert (gap.error, "save it as UTF-8" in gap.reason) == (True, True)


def test_parameters_are_a_mapping_whatever_their_names():
    case = Parameters({"items": 3, "n": 4})
    assert (case.items, case["n"], {**case}, case.get("m"), "m" in case) == (3, 4, {"items": 3, "n": 4}, None, False)
    assert {case: 1}[copy.deepcopy(case)] == 1
    assert Kernel("k.c", defines=case).defines == {"items": 3, "n": 4}
    with pytest.raises(AttributeError, match="cannot be set"):
        case.m = 5


def test_cases_and_axes_may_be_generated():
    bench = Benchmark(({"n": n} for n in np.arange(2)), {"tile": (2**n for n in range(2))})
    assert bench._cases == [{"n": 0}, {"n": 1}]
    assert Space(bench, False, []).listed(bench._cases, searching=False) == [[{"tile": 1}, {"tile": 2}]] * 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Benchmark({"n": 1}), "list of dicts"),
        (lambda: Benchmark([{"n": 1}, {"n": "1"}]), "listed twice"),
        (lambda: Benchmark([{"m,n": 1}]), "cannot name"),
        (lambda: Benchmark([{}], [{"tile": [1]}]), "dict of lists"),
        (lambda: Benchmark([{}], {"tile": {1, 2}}), "must be a list"),
        (lambda: Benchmark([{}], name=" "), "not blank"),
        (lambda: list(map(Benchmark([{}]).reference, (min, max))), "already a reference"),
        (lambda: Kernel("k.c", defines={"FAST": None}), "must be a number"),
        (lambda: Kernel("k.c", defines=["FAST"]), "must be a dict"),
        (lambda: Kernel("k.c", build="make"), r"such as Build\('make'\)"),
        (lambda: Build([]), "is empty"),
        (lambda: Build("make", timeout=0), "seconds above 0"),
    ],
)
def test_a_slip_is_refused_where_it_is_made(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()

"""A kernel must be right on inputs that it has not seen, and a sound benchmark must not suffer for it."""

import pytest

from tests.workers import scale
from tests.workers.running import BACKENDS, compare_files, run_files

KEPT = "static float kept[1024]; static long calls; if (i == 0) calls++;"
REMEMBERS = f"{KEPT} if (calls == 1) kept[i] = 2.0f * x[i]; y[i] = kept[i];"


def test_a_remembered_answer_is_wrong_before_and_after_timing(tmp_path):
    bodies = {
        "right": scale.STORE,
        "remembers": REMEMBERS,
        "remembers half": f"{KEPT} if (calls == 1 || i % 2) kept[i] = 2.0f * x[i]; y[i] = kept[i];",
        "remembers once warm": f"{KEPT} if (calls < 7) kept[i] = 2.0f * x[i]; y[i] = kept[i];",
    }
    results = scale.by_name(bodies, run_files(tmp_path, scale.choices("c", bodies)))
    assert [(one.status, bool(one.time_ns)) for one in results.values()] == [("ok", True), *[("wrong", False)] * 3]
    assert results["remembers"].message.startswith("given new inputs, it repeated its earlier answer for y")
    assert results["remembers half"].message.startswith("given new inputs from another seed, y[0] is")
    assert results["remembers once warm"].message.startswith("after it was timed, given new inputs, it repeated")
    assert results["right"].notes == []


def test_a_side_that_remembers_is_caught_in_the_process_that_confirms_its_speed_up(tmp_path):
    head = scale.source(body=f"{KEPT} if (calls < 7) kept[i] = 2.0f * x[i]; y[i] = kept[i];")
    (result,) = compare_files(tmp_path, scale.files(body=scale.slow(50)), head, budget=20).results
    assert (result.base_status, result.status, result.verdict, result.time_ns) == ("ok", "wrong", None, None)


def test_the_inputs_after_the_timing_are_new_to_a_kernel_that_keeps_every_answer_in_a_file(tmp_path):
    log = f'if (i == 0) {{ FILE *f = fopen("{tmp_path}/log", "a"); fprintf(f, "%a\\n", x[0]); fclose(f); }}'
    run_files(tmp_path, scale.files(body=log + scale.STORE, prefix="#include <stdio.h>\n"))
    seen = (tmp_path / "log").read_text().split()
    assert (len(set(seen)), seen.count(seen[4]), seen.count(seen[-1])) == (3, 1, 1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_answer_written_into_the_kernel_is_wrong(tmp_path, backend):
    bodies = {"right": scale.STORE, "knows the seed": "y[i] = 1.7012484f;"}
    files = scale.choices(backend, bodies, inputs='{"x": np.full(case.n, x[0])}')
    results = scale.by_name(bodies, run_files(tmp_path, files, backend))
    assert [one.status for one in results.values()] == ["ok", "wrong"]
    assert "given new inputs" in results["knows the seed"].message


@pytest.mark.parametrize(
    "parts",
    [
        {"inputs": '{"x": np.arange(case.n, dtype=np.float32)}'},
        {"inputs": '{"x": x, "ragged": np.zeros(rng.integers(1, 1000))}'},
        {"x": 'Buffer("x", pack=lambda x: np.append(x, x[: x.argmax()]))'},
    ],
    ids=["fixed", "ragged", "packed by its data"],
)
def test_where_no_seed_helps_the_floats_are_scaled(tmp_path, parts):
    bodies = {"right": scale.STORE, "remembers": REMEMBERS}
    results = scale.by_name(bodies, run_files(tmp_path, scale.choices("c", bodies, **parts)))
    assert [one.status for one in results.values()] == ["ok", "wrong"]


def test_a_benchmark_that_keeps_state_between_its_functions_still_runs_with_a_note(tmp_path):
    files = scale.files(
        inputs='STATE.update(x=x) or {"x": x}',
        more="STATE = {}\nbench.check(lambda case, inputs, actual, expected: (actual['y'] == 2 * STATE['x']).all())",
    )
    (result,) = run_files(tmp_path, files).results
    assert result.status == "ok"
    assert "change no global variable" in result.notes[0]


def test_the_workloads_fingerprint_is_the_one_that_histories_hold(tmp_path):
    (result,) = run_files(tmp_path, scale.files()).results
    assert result.workload == "aad0a9140c28e7756b0e33daeb9d172e"


def test_base_is_checked_after_timing_and_so_is_head_when_timed_alone(tmp_path):
    warm = f"{KEPT} if (calls < 7) kept[i] = 2.0f * x[i]; y[i] = kept[i];"
    (result,) = compare_files(tmp_path, scale.files(body=warm), scale.source(body=f"{warm} y[i] += x[i] * 0;")).results
    assert (result.base_status, result.status, result.identical, result.time_ns) == ("wrong", "wrong", False, None)
    assert result.base_message.startswith("after it was timed")
    assert result.message.startswith("after it was timed")

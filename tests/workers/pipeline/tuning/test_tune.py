"""Searches through the real pipeline."""

import json
import subprocess
from contextlib import closing

import pytest

from kernwatch.reports.models import Winner
from kernwatch.reports.outcome import exit_code
from kernwatch.reports.winners import c_header
from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.pipeline.measure import Progress, measure
from kernwatch.workers.task import Folders, Options
from tests.repositories import write_files
from tests.workers import scale
from tests.workers.running import BACKENDS, compare_files, devices, run_files

TUNING = {"threshold": 15, "budget": 8}


def with_steps(steps, axes, body=None, prefix="", **parts):
    """One build: the variant's work is an argument."""
    files = scale.files(body=body or scale.slow("steps"), prefix=prefix, axes=axes, **parts)
    files["scale/k.c"] = files["scale/k.c"].replace("int n)", "int n, int steps)")
    bench = files["scale/bench.py"].replace("np.int32(case.n)]", f"np.int32(case.n), np.int32({steps})]")
    return files | {"scale/bench.py": bench.replace("{name.upper(): variant[name] for name in variant}", "{}")}


def test_a_wrong_variant_never_wins_and_each_failure_is_listed_once(tmp_path):
    bodies = {
        "baseline": scale.slow(200),
        "quick but wrong": "y[i] = x[i];",
        "no build": "nonsense",
        "crashes": "abort();",
        "hangs": "for (;;) y[i] = *(volatile float *)x;",
        "best": scale.slow(40),
        "slow": scale.slow(400),
    }
    report = run_files(tmp_path, scale.choices("c", bodies, "#include <stdlib.h>\n"), tune={}, timeout=1, **TUNING)
    names = list(bodies)
    (winner,) = report.winners
    assert (names[winner.variant["kind"]], winner.verdict, winner.ties) == ("best", "faster", [])
    assert winner.interval[0] <= winner.change <= winner.interval[1] < -0.5
    assert (winner.evaluations, winner.legal, winner.base_variant) == (7, 7, {"kind": 0})
    assert [(names[one.variant["kind"]], one.status, one.time_ns) for one in report.results if one.failed] == [
        (name, status, None)
        for name, status in sorted(
            {
                "quick but wrong": "wrong",
                "no build": "build_failed",
                "crashes": "crashed",
                "hangs": "timed_out",
            }.items(),
            key=lambda pair: [names[one.variant["kind"]] for one in report.results].index(pair[0]),
        )
    ]
    assert exit_code(report) == 0


def test_a_variant_that_goes_wrong_only_in_the_race_does_not_win(tmp_path):
    late = f'static int second; if (i == 0) second = !in_first("{tmp_path / "first"}");'
    prefix = """#include <stdio.h>
#include <unistd.h>
static int in_first(const char *path) {
    int first = getpid();
    FILE *file = fopen(path, "a+");
    if (fscanf(file, "%d", &first) != 1) fprintf(file, "%d", first);
    fclose(file);
    return first == getpid();
}
"""
    bodies = {"baseline": scale.slow(400), "late": f"{late} y[i] = second ? 0 : 2 * x[i];", "sound": scale.slow(100)}
    report = run_files(tmp_path, scale.choices("c", bodies, prefix), tune={}, **TUNING)
    assert [winner.variant for winner in report.winners] == [{"kind": 2}]
    assert [(one.variant, one.status) for one in report.results if one.failed] == [({"kind": 1}, "wrong")]


def test_equal_variants_leave_the_baseline_the_winner(tmp_path):
    files = with_steps("50 + 0 * variant.a", {"a": list(range(4))})
    (winner,) = run_files(tmp_path, files, tune={}, **TUNING).winners
    assert (winner.variant, winner.change, len(winner.ties)) == ({"a": 0}, None, 3)


def test_each_case_has_its_winner_and_one_variant_is_best_over_all(tmp_path):
    steps = "{1024: [400, 20, 60, 40], 2048: [400, 200, 20, 40]}[case.n][variant.a]"
    files = with_steps(steps, {"a": list(range(4))}, cases=[{"n": 1024}, {"n": 2048}])
    small, large = run_files(tmp_path, files, tune={}, **TUNING).winners
    assert (small.variant, large.variant) == ({"a": 1}, {"a": 2})
    assert small.overall.variant == large.overall.variant != {"a": 1}
    assert small.overall.change > 0.3
    assert small.axis_costs["a"] > 0.5


def test_a_large_space_is_searched_within_its_rule_and_budget_from_a_given_start(tmp_path):
    where = "where=lambda case, v: (v.a + v.b) % 2 == 0"
    files = with_steps(
        "10 if (variant.a, variant.b) == (77, 33) else 300", {"a": range(200), "b": range(100)}, benchmark=where
    )
    tune = {"evaluations": 12, "start": [{"a": 1, "b": 2}, {"a": 77, "b": 33, "gone": 1}, {"a": 999}]}
    (winner,) = run_files(tmp_path, files, tune=tune, **TUNING).winners
    assert (winner.variant, winner.evaluations, winner.legal) == ({"a": 77, "b": 33}, 12, 10_000)

    (gap,) = run_files(tmp_path, files).gaps
    assert gap.error
    assert "kernwatch tune" in gap.reason
    chosen = run_files(tmp_path, files, variants=["a=77,b=33", "a=0,b=0", "a=0,b=1"]).results
    assert [one.variant for one in chosen] == [{"a": 0, "b": 0}, {"a": 77, "b": 33}]


def test_an_interrupted_search_is_resumed_and_a_finished_or_edited_one_is_not(tmp_path):
    files = with_steps("20 + variant.a", {"a": range(100)}, body=f"{scale.slow('steps')} if (steps == 20) y[i] = 0;")
    write_files(tmp_path, files)

    def events():
        options = Options(tune={"evaluations": 20}, threshold=50, budget=1)
        return measure(Folders(head="scale"), Checkout(tmp_path), None, devices("c"), options)

    def counts(events):
        return (
            int(one.text.split(": ")[1].split()[0])
            for one in events
            if isinstance(one, Progress) and "tried" in one.text
        )

    with closing(events()) as first:
        assert next(count for count in counts(first) if count > 8) == 9
    resumed = list(events())
    assert list(counts(resumed)) == [17, 20]
    assert [one.variant for one in resumed if getattr(one, "status", None) == "wrong"] == [{"a": 0}]
    with closing(events()) as again:
        assert next(counts(again)) == 1
        assert next(count for count in counts(again) if count > 8) == 9
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    for header in ("scale/include/mended.h", "elsewhere/mended.h"):
        write_files(tmp_path, {header: ""})
        with closing(events()) as edited:
            assert next(counts(edited)) == 1


@pytest.mark.parametrize("backend", [name for name in BACKENDS if name != "c"])
def test_every_backend_is_tuned(tmp_path, backend):
    bodies = {"baseline": scale.slow(3000), "wrong": "y[i] = x[i];", "best": scale.STORE}
    (winner,) = run_files(tmp_path, scale.choices(backend, bodies), backend, tune={}, **TUNING).winners
    assert (winner.variant, winner.verdict) == ({"kind": 2}, "faster")


@pytest.mark.parametrize("tune", [None, {}])
@pytest.mark.parametrize(
    ("where", "words"),
    [("False", ["`where` allows none of the 2 variants"]), ("1 / v.a", ["bench.py:4", "ZeroDivisionError", "a=0"])],
)
def test_a_rule_that_allows_nothing_or_raises_is_named(tmp_path, where, words, tune):
    report = run_files(tmp_path, scale.files(axes={"a": [0, 1]}, benchmark=f"where=lambda c, v: {where}"), tune=tune)
    (gap,) = report.gaps
    assert gap.error
    assert [word for word in words if word not in gap.reason] == []


def test_a_search_in_which_nothing_works_fails(tmp_path):
    report = run_files(tmp_path, scale.files(body="y[i] = 0;", axes={"a": [0, 1]}), tune={})
    assert (report.winners, exit_code(report)) == ([], 1)
    assert "none of the 2 variants" in report.gaps[0].reason


def test_a_rule_holds_for_each_commit_and_case(tmp_path):
    parts = {"axes": {"a": [0, 1]}, "cases": [{"n": 64}, {"n": 128}]}
    head = scale.bench(**parts, benchmark="where=lambda case, variant: case.n > 64 * variant.a")
    results = compare_files(tmp_path, scale.files(**parts), head).results
    assert [(one.case["n"], one.variant["a"]) for one in results if one.verdict == "removed"] == [(64, 1)]


def test_a_header_compiles_and_users_text_stays_text(tmp_path):
    common = {
        "benchmark": "b */ x",
        "backend": "c",
        "device": "d",
        "time_ns": 1,
        "ties": [],
        "legal": 1,
        "evaluations": 1,
    }
    hostile = 'a\n#error "no" ??/'
    variant = {"tile": 4, "type": "float", "fast": True, "2d text": hostile}
    one, other = (Winner(case={"n": n}, variant=variant, **common) for n in (64, 128))

    def expand(winners, text):
        done = subprocess.run(
            ["cc", "-E", "-P", "-std=c99", "-"], input=c_header(winners) + text, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    assert expand([one], "TILE TYPE FAST") == "4 float 1"
    assert json.loads(expand([one], "TUNED_2D_TEXT").replace("\\?", "?")) == hostile
    assert expand([one, other], "N_64_TILE N_128_TILE") == "4 4"

"""The comment, read back with a Markdown parser."""

import re

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kernwatch.reports.markdown import COMMENT_LIMIT, render_comment
from kernwatch.reports.models import BuildCost, Commit, Gap, Report
from kernwatch.reports.outcome import headline
from tests.reports.examples import BASE, HEAD, changed, compared, row, wrong

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def line_of(comment, name):
    return next(line for line in comment.splitlines() if f"`{name}`" in line)


def test_the_verdict_comes_first_then_rows_by_importance():
    gains = [changed("small-gain", -0.05), changed("big-gain", -0.4)]
    report = compared(changed("still", 0), *gains, changed("small-loss", 0.03), changed("big-loss", 0.5), wrong("bad"))
    comment = render_comment(report, url="http://localhost/jobs/7")
    assert headline(report) in comment.splitlines()[0]
    order = ["bad", "big-loss", "small-loss", "big-gain", "small-gain", "<details>", "still"]
    assert sorted(order, key=comment.index) == order
    assert HEAD[:10] in comment and BASE[:10] in comment
    assert 'href="http://localhost/jobs/7"' in PARSER.render(comment)


def test_times_on_either_side_of_a_unit_keep_their_units():
    cells = line_of(render_comment(compared(changed("saxpy", 0.5))), "saxpy").strip("| ").split(" | ")
    assert cells == ["`saxpy` `n=64`", "`c: Test CPU`", "800 ns", "1.20 µs", "**+50.0%**", "+49.5% to +50.5%"]


def test_a_gain_in_throughput_is_an_improvement():
    comment = render_comment(compared(changed("saxpy", -0.5, gb_per_s=200)))
    assert "Improvements (1)" in comment and "Regressions" not in comment


def test_says_what_was_undecided_or_not_measured():
    report = compared(
        changed("noisy", 0.02, verdict="inconclusive", notes=["The clock was throttled"]),
        changed("resized", 0.9, verdict="workload_changed"),
        changed("loosened", 0, check_changed=True),
        row("gone", status=None, verdict="removed"),
        row("new", verdict="added", time_ns=5),
        row("mended", base_status="crashed", time_ns=5),
        row("lost", status="unsupported", base_status="ok"),
        gaps=[Gap(reason="offline", device="H100")],
    )
    sections = re.split("#### |<summary>", render_comment(report))
    for title, name in [
        ("Inconclusive", "noisy"),
        ("No verdict", "resized"),
        ("The tolerance", "loosened"),
        ("Removed", "gone"),
        ("Added", "new"),
        ("Working again", "mended"),
        ("Wrong or broken", "lost"),
        ("Not measured", "H100"),
        ("Read with care", "The clock was throttled"),
    ]:
        assert any(section.startswith(title) and f"`{name}`" in section for section in sections), title


def test_build_costs_are_listed_once_per_variant_and_noise_is_not():
    costs = {"base_build": BuildCost(registers=32, time_ns=1e8), "build": BuildCost(registers=48, time_ns=3e8)}
    comment = render_comment(compared(*(changed("gemm", 0, case={"n": n}, **costs) for n in (1, 2))))
    assert comment.count("| registers | 32 | 48 |") == 1 and "build time" not in comment


def test_a_run_speaks_of_variants_and_not_of_regressions():
    results = [row(variant={"unroll": 1}, time_ns=800, gb_per_s=12.5), changed("saxpy", 0.3, variant={"unroll": 4})]
    comment = render_comment(Report(head=Commit(sha=None), results=results))
    assert "Slower than the baseline variant (1)" in comment and "Regressions" not in comment
    assert "800 ns | 12.5" in line_of(comment, "unroll=1")


def test_a_long_report_drops_its_least_important_rows_and_counts_them():
    losses = [changed(f"k{i:04}", 0.02 + i / 1000) for i in range(1500)]
    comment = render_comment(compared(*losses, *(changed(f"still{i}", 0) for i in range(500))))
    shown = [int(number) for number in re.findall(r"`k(\d{4})`", comment)]
    assert COMMENT_LIMIT - 300 < len(comment) <= COMMENT_LIMIT
    assert shown == list(range(1499, 1499 - len(shown), -1)) and "`still" not in comment
    assert f"{2000 - len(shown):,} least important rows" in comment


def test_many_failures_hide_neither_a_regression_nor_a_gap():
    failures = [wrong(f"k{i}", f"{i}\n" + "x" * 500) for i in range(600)]
    comment = render_comment(compared(*failures, changed("loss", 0.1), gaps=[Gap(reason="offline")]))
    assert len(comment) <= COMMENT_LIMIT and "`loss`" in comment and "`offline`" in comment


def markup(text):
    """All of a comment that is not code, when every field that a pull request controls holds `text`."""
    name = f"a{text}z"
    result = wrong(name, f"line\n{name}", case={name: name}, variant={"v": name}, device=name, notes=[name])
    gap = Gap(reason=f"line\n{name}", benchmark=name, error=True)
    html = PARSER.render(render_comment(compared(result, subject=name, gaps=[gap])))
    return re.sub(r"<code[^>]*>[^<]*</code>|<details><summary>Failure messages \(\d\)", "", html)


PIECES = ["`", "```", "|", "\\", "\n", "\r", " ", "@all", "#1", "<img src=x>", "</details>", "<!--", "[a](b)", "\u2028"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
@example("\\|@all")
@example("\n```\n@all")
def test_text_from_a_pull_request_stays_inside_code(text):
    assert markup(text) == markup("plain")


def test_identical_code_claims_no_interval_unless_it_was_timed():
    untimed, timed = changed("untimed", 0, identical=True, interval=(0, 0)), changed("timed", 0, identical=True)
    comment = render_comment(compared(untimed, timed))
    assert "| identical code | – |" in line_of(comment, "untimed") and "−0.5% to +0.5%" in line_of(comment, "timed")

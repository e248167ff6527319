"""Reasons in the comment and in the terminal."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from kernwatch.reports.markdown import render_comment
from kernwatch.reports.models import Reason
from kernwatch.reports.reasons import quoted
from kernwatch.reports.terminal import render
from tests.reports.examples import changed, compared
from tests.reports.test_markdown import PARSER, PIECES, line_of

FIRST = "`dot`: its hot loop is no longer vectorised (8 packed multiplies before, none now)."
WHY = [
    Reason(text=FIRST),
    Reason(text="`dot`: it spills."),
    Reason(text="`dot`: 90% fall on `dot.c:3`.", kind="line"),
    Reason(text="Not available: counters.", kind="unavailable"),
]
hostile = st.lists(st.sampled_from([*PIECES, "www.a.org", "*a*", ":smile:"]), max_size=8).map("".join)


def test_the_comment_has_the_first_reason_in_its_row():
    comment = render_comment(compared(changed("saxpy", 0.5, why=WHY)))
    assert line_of(comment, "saxpy").endswith(f"| {FIRST} |") and "spills" not in comment


@pytest.mark.parametrize("diffs", [False, True])
def test_the_terminal_has_the_first_reason_and_with_diffs_them_all(diffs):
    console = Console(width=200)
    with console.capture() as printed:
        console.print(render(compared(changed("saxpy", 0.5, why=WHY)), 200, diffs))
    assert [reason.text in printed.get() for reason in WHY] == [True, diffs, True, True]


def outside_code(text):
    html = PARSER.render(render_comment(compared(changed("saxpy", 0.5, why=[Reason(text=text)]))))
    return re.sub(r"<code[^>]*>[^<]*</code>", "", html)


@given(hostile)
def test_a_name_stays_inside_code(name):
    assert outside_code(f"{quoted(name)}: it divides.") == outside_code("`plain`: it divides.")


@given(hostile)
def test_a_forged_reason_brings_no_markup(text):
    rest = outside_code(f"a{text}z")
    assert re.findall("<[^>]*>", rest) == re.findall("<[^>]*>", outside_code("plain"))
    assert not re.search("@all|#1|www|:smile:", rest)

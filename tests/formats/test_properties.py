"""What holds for any cell, unit, printed figure and file."""

import csv
import json
import math
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kernwatch.formats.cells import parse_number, parse_time
from kernwatch.formats.difference import compare_runs, read_run
from kernwatch.formats.entries import BadFile, ImportOptions, Skipped
from kernwatch.formats.pattern import find_figures
from kernwatch.formats.quantities import conversion
from kernwatch.formats.reading import fit_name
from kernwatch.formats.table import DELIMITERS, find_table
from kernwatch.formats.units import normalise
from kernwatch.reports.models import MAX_NAME, Report
from tests.damage import damaged_bytes, damaged_document, damaged_text
from tests.formats.files import DOCUMENTS, HEADER, A, B, action_run, asv_folder, data_js, zipped

pytestmark = pytest.mark.parser

PATTERN = r"^(?P<name>\w+): (?P<value>\S+) (?P<unit>\S+)$"
UNITS = st.lists(
    st.sampled_from(["k", "M", "Gi", "B", "b", "flop", "op", "s", "ms", "µs", "min", "/", " per ", "tok", "W", "."]),
    max_size=5,
).map("".join)
FILES = {
    "csv": f"{HEADER}sum,{A},2024-01-31 12:00,1.5,ms\nsum,{B},1700000000,2e3,GB/s\n",
    "github-action-benchmark": data_js(Go=[action_run(A, 1, "go", 5, "ns/op\t  4096 B/op\t  3 allocs/op")]),
    "nvbench": json.dumps(DOCUMENTS["nvbench"]),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


def refused_or_sound(read, name, content):
    with suppress(BadFile):
        for entry in read(name, content, commit=A):
            assert len(entry.benchmark.encode().decode()) <= MAX_NAME
            assert isinstance(entry, Skipped) or (math.isfinite(entry.value) and entry.unit and entry.commit)


@example(1_234_500, ",.", False)
@given(st.integers(-(10**12), 10**12), st.sampled_from([".,", ",.", ", ", ".'"]), st.booleans())
def test_a_number_with_any_marks_is_read_rightly_or_called_ambiguous(thousandths, marks, told):
    text = f"{thousandths / 1000:,.3f}".translate(str.maketrans(".,", marks))
    try:
        assert parse_number(text, {".": "point", ",": "comma"}[marks[0]] if told else None) == thousandths / 1000
    except ValueError as error:
        assert not told and "could be" in str(error)


@given(
    st.integers(10**9, 3 * 10**9),
    st.sampled_from(["%d/%m/%Y %X", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %X", "%Y/%m/%d %X", "%a %b %d %X %Y %z"]),
    st.booleans(),
)
def test_a_date_is_read_rightly_or_called_ambiguous(seconds, form, told):
    order = ("day-first" if form.startswith("%d") else "month-first") if told else None
    try:
        assert parse_time(datetime.fromtimestamp(seconds, UTC).strftime(form), order) == seconds
    except ValueError as error:
        assert not told and "could have the day or the month first" in str(error)


@example("2024-01-31T12:00:00+31:00")
@example(f"2024-01-31 12:{'9' * 30}")
@given(st.sampled_from(["2024-01-31T12:00:00+01:00", "Jan 5, 2024 3:04:05 PM GMT+2", "45322,5"]).flatmap(damaged_text))
def test_any_text_is_a_date_or_is_refused_in_our_words(text):
    try:
        assert 0 <= parse_time(text, None) < 2**32
    except ValueError as error:
        assert str(error).startswith(("is ", "was ", "could ", "lacks ", "names "))


@given(st.lists(st.tuples(*[st.text('a1,;|\t"\n é', max_size=6).map("<{}>".format)] * 2)), st.sampled_from(DELIMITERS))
def test_any_cells_come_back_from_a_table(folder, rows, delimiter):
    with (folder / "table").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("x", "y"), *rows])
    table = find_table(folder / "table", "utf-8", ["x", "y"], [])
    assert [(row["x"], row["y"]) for _, row in table.rows()] == rows


@given(UNITS, UNITS)
def test_a_unit_is_normalised_once_and_converts_there_and_back(one, other):
    one, other = normalise(one).name, normalise(other).name
    assert normalise(one).scale == 1
    if (factor := conversion(one, other)) is not None:
        assert factor * conversion(other, one) == pytest.approx(1)


@example("\u0958", MAX_NAME)
@given(st.text("a\0\ud800\x1b[0mé\u0301\u0958", max_size=12), st.sampled_from([0, MAX_NAME - 12, MAX_NAME]))
def test_any_name_is_made_storable(name, padding):
    fitted = fit_name(name + "x" * padding)
    assert len(fitted.encode().decode()) <= MAX_NAME and "\0" not in fitted


@given(st.lists(st.floats(1e-3, 1e6), max_size=4), st.sampled_from(["%.3f", "%.2e", "%d"]), st.sampled_from("\n\r"))
def test_a_printed_figure_is_within_its_last_digit(values, form, end):
    text = "".join(f"\x1b[32msum\x1b[0m: {form % value} us {end}" for value in values)
    figures = list(find_figures(text, PATTERN))
    assert len({figure.name for figure in figures}) == len(values)
    assert all(abs(one.value - value * 1e3) <= one.step for one, value in zip(figures, values, strict=True))


@example(f"sum: 1e-{'9' * 5000} ms")
@given(damaged_text("sum: 1.25e-3 ms\nscan: 1,024.5 GB/s\n"))
def test_any_output_gives_figures_or_is_refused(text):
    with suppress(BadFile):
        assert all(figure.name and figure.step >= 0 for figure in find_figures(text, PATTERN))


@pytest.mark.parametrize("name", FILES)
@given(data=st.data())
def test_a_damaged_text_is_refused_or_read(read, name, data):
    refused_or_sound(read, name, data.draw(damaged_text(FILES[name])))


@example(zipped(asv_folder())[1:])
@given(damaged_document(asv_folder()).map(zipped) | damaged_bytes(zipped(asv_folder())))
def test_a_damaged_asv_folder_is_refused_or_read(read, archive):
    refused_or_sound(read, "asv", archive)


@given(data=st.data(), name=st.sampled_from(list(DOCUMENTS)))
def test_any_two_files_give_a_report_and_equal_ones_no_change(folder, data, name):
    runs = []
    for document in DOCUMENTS[name], data.draw(damaged_document(DOCUMENTS[name])):
        (folder / "run").write_text(json.dumps(document))
        with suppress(BadFile):
            runs.append(read_run(folder / "run", "run", name, ImportOptions()))
    Report.model_validate_json(compare_runs(runs[0], runs[-1], 0.01).model_dump_json())
    assert not {"slower", "faster"} & {one.verdict for one in compare_runs(runs[-1], runs[-1], 0.01).results}

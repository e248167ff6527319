import csv
import io
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.formats.entries import BadFile, ImportOptions, Skipped
from kernwatch.formats.reading import read_entries
from kernwatch.formats.spreadsheet import protect, restore
from tests.formats.files import HEADER, A

JANUARY_20 = 1_705_708_800
CLEAN = HEADER + "café,abc1234,2024-01-20,1234.5,µs\n"


def table(*rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([HEADER.strip().split(","), *rows])
    return text.getvalue()


def values(read, *cells, delimiter=",", **options):
    text = table(*(["a", A, "1700000000", cell, "ns"] for cell in cells), delimiter=delimiter)
    return [entry.value for entry in read("csv", text, **options)]


def times(read, *cells, **options):
    return [entry.timestamp for entry in read("csv", table(*(["a", A, cell, "1", "ns"] for cell in cells)), **options)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\N{BYTE ORDER MARK}" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Nightly results,,,,\n\n" + CLEAN + ",,,,\n\n# the end\n" + HEADER,
        ',Unit , Value,notes,"Timestamp",COMMIT,Benchmark,,\n,us, "1,234.5",fine,20 Jan 2024,ABC1234, cafe\u0301 ,,\n',
    ],
)
def test_as_spreadsheets_and_people_save_it(read, text):
    (entry,) = read("csv", text)
    assert (entry.benchmark, entry.commit, entry.timestamp) == ("café", "abc1234", JANUARY_20)
    assert (entry.value, entry.unit) == (1_234_500, "ns")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_never_guessed(read, encoding):
    with pytest.raises(BadFile, match=r"line \d: the byte .* option encoding"):
        read("csv", CLEAN.encode(encoding))
    assert read("csv", CLEAN.encode(encoding), encoding=encoding) == read("csv", CLEAN)


@pytest.mark.parametrize("encoding", ["nonsense", "zlib", "utf-16", "idna"])
def test_a_wrong_encoding_is_refused(read, encoding):
    with pytest.raises(BadFile, match="encoding"):
        read("csv", CLEAN, encoding=encoding)


def test_a_column_settles_its_decimal_mark(read):
    assert values(read, "1.234") == [1.234]
    assert values(read, "1,234", "2.5", "1 000", "1'000.5", "1.5E+03") == [1234, 2.5, 1000, 1000.5, 1500]
    assert values(read, "1.234", "2,5", delimiter=";") == [1234, 2.5]
    assert values(read, "1,234", "0,125", delimiter=";") == [1.234, 0.125]


@pytest.mark.parametrize(
    ("cell", "delimiter", "point", "comma"), [("1,234", ",", 1234, 1.234), ("1.234", ";", 1.234, 1234)]
)
def test_an_ambiguous_number_needs_the_option(read, cell, delimiter, point, comma):
    with pytest.raises(BadFile, match=f"line 3: the value '{cell}' could be .* option decimal"):
        values(read, "7", cell, delimiter=delimiter)
    assert values(read, cell, delimiter=delimiter, decimal="point") == [point]
    assert values(read, cell, delimiter=delimiter, decimal="comma") == [comma]


@pytest.mark.parametrize(
    "cell",
    [
        *("1705708800", "1705708800000", "1705708800000000000", "1,705,708,800", "45311", "20240120", "2024/01/20"),
        *("2024-01-20T02:00:00+02:00", "2024-01-20 00:00:00 UTC", "Sat Jan 20 2024 02:00:00 GMT+0200"),
        *("20/01/2024", "1/20/24 12:00 AM", "20.01.2024 00:00", "January 20, 2024", "Sat Jan 20 01:00:00 2024 +0100"),
    ],
)
def test_dates(read, cell):
    assert times(read, cell) == [JANUARY_20]


def test_an_ambiguous_date_needs_its_column_or_the_option(read):
    with pytest.raises(BadFile, match=r"line 2: the timestamp '01/02/2024' .* option dates"):
        times(read, "01/02/2024")
    assert times(read, "01/02/2024", "20/01/2024") == [JANUARY_20 + 12 * 86_400, JANUARY_20]
    assert times(read, "01/02/2024", dates="month-first") == [JANUARY_20 - 18 * 86_400]
    assert times(read, "2024/01/02", dates="day-first") == [JANUARY_20 - 18 * 86_400]


@pytest.mark.parametrize("cell", ["", "NaN", "inf", "n/a", "#DIV/0!", "-", "0"])
def test_a_missing_time_is_listed_and_never_zero(read, cell):
    (entry,) = read("csv", HEADER + f"a,{A},1,{cell},ms\n")
    assert isinstance(entry, Skipped)
    assert (entry.place, entry.benchmark) == ("line 2", "a")


def test_optional_columns(read):
    text = 'benchmark,value,unit,case,variant,device,better,samples\na,2,ms,"n=64,t=f32",fast,gpu,Higher,1 2 3.5\n'
    (entry,) = read("csv", text, commit=A, device="other")
    assert (entry.case, entry.variant) == ({"n": 64, "t": "f32"}, {"variant": "fast"})
    assert (entry.commit, entry.device, entry.better, entry.samples) == (A, "gpu", "higher", [1e6, 2e6, 3.5e6])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,c,1,fast,ns", "the value 'fast' is not a number"),
        ("a,c,1,-4,ms", "-4 ms is negative"),
        ("a,c,1,1e300,s", "not a number under"),
        ('a,c,1,"1,5",ns', "does not fit this file's decimal point"),
        ("a,c,1,1,5,ns", "has 6 cells and the header has 5"),
        ("a,c,1,1", "ends before its unit"),
        ("a,c,1,1,", "no unit"),
        ("a,,1,1,ns", "no commit"),
        ("a,c,,1,ns", "no timestamp"),
        ("a,1.23457E+39,1,1,ns", "rounded by a spreadsheet"),
        ("a,c,1.70571E+12,1,ns", "rounded by a spreadsheet"),
        ("a,c,yesterday,1,ns", "is not a date"),
        ("a,c,Jan 20,1,ns", "lacks its year"),
        ("a,c,2024-01-20 10:00 CST,1,ns", "give an offset"),
        ('"a,c,1,1,ns\nb,c,1,1,ns', "quote that is not closed"),
        pytest.param("a" * (2 << 20), "longer than", id="long"),
    ],
)
def test_a_bad_row_is_refused_with_line_and_cause(read, row, message):
    with pytest.raises(BadFile, match=f"^line 3.*{message}"):
        read("csv", CLEAN + row)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n" + CLEAN.replace("timestamp", "date"), "line 2: the header has no column named timestamp;"),
        (CLEAN.replace("unit", "unit,Value"), "two columns are named value"),
        (HEADER, "no results"),
    ],
)
def test_a_bad_header(read, text, message):
    with pytest.raises(BadFile, match=message):
        read("csv", text)


@pytest.mark.parser
@given(st.floats(1e-30, 1e30))
def test_a_number_reads_back_exactly(read, number):
    assert values(read, repr(number)) == [number]


@pytest.mark.parser
@given(st.lists(st.text('0123456789,.;:/-+ eE"\nTZan=', max_size=12), min_size=4, max_size=6))
def test_any_row_is_refused_or_read(read, cells):
    with suppress(BadFile):
        for entry in read("csv", HEADER + ",".join(cells)):
            assert entry.benchmark or entry == Skipped(entry.place, "", "no benchmark is named")


@pytest.mark.parser
@given(st.text("=+-@' \t\ra1"))
def test_protected_text_is_no_formula_and_comes_back(text):
    assert not protect(text).startswith(tuple("=+-@ \t\r"))
    assert restore(protect(text)) == text


def test_memory_does_not_grow_with_the_file(tmp_path):
    def peak(rows):
        path = tmp_path / f"{rows}.csv"
        path.write_text(HEADER + f"a,{A},1700000000,1.5,ns\n" * rows)
        tracemalloc.start()
        try:
            assert sum(1 for _ in read_entries(path, "csv", ImportOptions())) == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(10_000) < peak(1_000) + 100_000

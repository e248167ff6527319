"""What holds for any `pyproject.toml`, and for any list of dependencies that a compiler writes."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.workers.checkouts.configuration import BadConfiguration, read_configuration
from kernwatch.workers.checkouts.staleness import proof_needed
from tests.damage import damaged_text

pytestmark = pytest.mark.parser

TABLE = """[tool.kernwatch]
path = ["src", "a/b"]
variables = { THREADS = "1" }
[tool.kernwatch.environment]
command = "uv sync"
inputs = ["uv.lock"]
timeout = 60
"""
HEADERS = st.lists(st.sampled_from(["a", "b", "ab", "a.b"]), min_size=2, max_size=2).map("{0[0]}/{0[1]}.h".format)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("checkout")


@given(damaged_text(TABLE))
def test_a_damaged_table_is_read_or_refused_by_name(root, text):
    (root / "pyproject.toml").write_text(text, encoding="utf-8")
    try:
        found = read_configuration(root)
    except BadConfiguration as error:
        assert str(error).startswith("pyproject.toml")
    else:
        assert found is None or all((root / path).is_relative_to(root) for path in found.path)


@given(st.lists(HEADERS, max_size=4), HEADERS, st.sampled_from(["build", ".", None]), st.sampled_from([" ", " \\\n "]))
def test_an_edited_header_is_trusted_to_make_only_where_it_is_listed(root, listed, edited, start, gap):
    paths = [os.path.relpath(root / name, root / start) if start else str(root / name) for name in listed]
    (root / "k.d").write_text(gap.join(["k.o:", "k.c", *paths]) + "\n")
    proof = proof_needed(root, set(), set(), {edited}, {edited}, {"k.d"})
    assert (proof and proof.writing) == ({"k.d"} if edited in listed else None)

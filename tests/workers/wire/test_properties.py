"""A child's reader of messages agrees with pydantic's."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from kernwatch.workers.wire import plans as m

WORDS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=8)
NUMBERS = st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.dictionaries(WORDS, WORDS | NUMBERS, max_size=3)
PREPARE = TypeAdapter(m.Prepare)


@pytest.mark.parser
@given(VALUES, VALUES)
def test_any_values_cross_the_line_with_their_types(case, variant):
    sent = m.Prepare(subject=m.Subject(backend="c", case=case, variant=variant))
    line = sent.model_dump_json()
    assert "\n" not in line
    assert repr(m.Prepare.model_validate_json(line)) == repr(PREPARE.validate_json(line)) == repr(sent)

"""What holds for any file that looks like a pointer into Git LFS."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.service.repositories.lfs import POINTER_SIZES, is_pointer, parse_pointer
from tests.damage import damaged_text

OID = "0123456789abcdef" * 4


@pytest.mark.parser
@given(st.integers(1, 2**63), st.sampled_from(["\n", "\r\n"]), st.data())
def test_a_pointer_is_read_and_a_damaged_one_names_no_other_object(size, end, data):
    text = end.join(["version https://git-lfs.github.com/spec/v1", f"oid sha256:{OID}", f"size {size}", ""])
    assert len(text) in POINTER_SIZES and is_pointer(text.encode()) and parse_pointer(text.encode()) == (OID, size)
    found = parse_pointer(data.draw(damaged_text(text)).encode()[: POINTER_SIZES.stop])
    assert found is None or found[0] == OID

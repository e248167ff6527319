"""Properties of the code that reads arrays, SPIR-V and filters."""

import contextlib
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from kernwatch.reports.models import label
from kernwatch.workers.backends.vulkan.spirv import Module
from kernwatch.workers.children.planner.tolerance import first_difference
from kernwatch.workers.task import Options
from kernwatch.workers.wire.channel import Failed


@given(arrays.arrays(arrays.floating_dtypes(endianness="=") | arrays.integer_dtypes(endianness="="), 7))
def test_an_array_agrees_with_itself(array):
    assert first_difference("y", array.copy(), array) is None


@given(st.integers(0, 11), st.sampled_from([1e-20, 1, 1e20]))
def test_one_wrong_element_is_found_at_any_scale(index, scale):
    expected = (np.arange(1, 13, dtype=np.float32) * np.float32(scale)).reshape(3, 4)
    actual = expected * np.float32(1 + 1e-5)
    assert first_difference("y", actual, expected) is None
    actual.flat[index] *= 1.01
    assert first_difference("y", actual, expected).startswith(f"y[{index // 4}, {index % 4}] is ")


def test_large_integers_are_exact_and_fields_are_named():
    expected = np.array([(2**62, 1.0)], [("key", np.int64), ("value", np.float32)])
    actual = expected.copy()
    actual["key"] += 1
    assert first_difference("y", actual, expected).startswith("y.key[0] is")


@pytest.mark.parser
@given(st.lists(st.integers(0, 2**18), max_size=20))
def test_spirv_is_refused_or_survives_a_round_trip(words):
    data = struct.pack(f"<{5 + len(words)}I", 0x07230203, 0x10000, 0, 9, 0, *words)
    with contextlib.suppress(Failed):
        assert Module(data).to_bytes() == data
    with pytest.raises(Failed, match="not a SPIR-V module"):
        Module(data[1:])


@pytest.mark.parser
@given(
    st.dictionaries(
        st.text("abc", min_size=1, max_size=8),
        st.integers(-9, 2**32) | st.booleans() | st.text("xyz", min_size=1, max_size=8),
        min_size=1,
        max_size=6,
    )
)
def test_a_label_selects_its_own_variant_alone(variant):
    options = Options(variants=[label(variant).replace(",", " , ")])
    assert options.wants_variant(variant)
    assert not options.wants_variant(variant | {min(variant): "other"})

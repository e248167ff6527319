"""Strategies that damage a good input a little, which reaches far deeper into a parser than random text does."""

import copy
import re

from hypothesis import strategies as st

ANYTHING = st.sampled_from([None, True, 0, -1, 1e308, 10**400, float("nan"), "", "\ud800", "inf", "x" * 300, [], {}])
_ODD = ["", "\n", "\r\n", " ", "\t", "\0", "\ufeff", "-1", "0", "1e999", "1e-320", "9" * 30, "9" * 5000, "é", "٣", "²"]


@st.composite
def damaged_document(draw, document):
    """One value is replaced, at any depth."""
    node = document = copy.deepcopy(document)
    while True:
        key = draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (node[key] and isinstance(node[key], dict | list) and draw(st.integers(0, 9))):
            break
        node = node[key]
    node[key] = draw(ANYTHING)
    return document


@st.composite
def damaged_text(draw, text):
    """A few runs of words and marks are replaced, by others of the same text or by odd ones."""
    words = re.findall(r"\w+|\W", text)
    others = st.sampled_from(sorted(set(words))) | st.sampled_from(_ODD)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(words)))
        words[at : at + draw(st.sampled_from([1, 0, 3, 1000]))] = [draw(others)]
    return "".join(words)


@st.composite
def damaged_bytes(draw, data):
    at = draw(st.integers(0, len(data) - 1))
    return data[:at] + draw(st.binary(min_size=1, max_size=1)) + data[at + draw(st.sampled_from([1, 1, 9, 10**6])) :]

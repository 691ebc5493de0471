"""The codec between a caller and its probe."""

import contextlib
from collections import OrderedDict, namedtuple
from enum import IntEnum, StrEnum

import pytest
from hypothesis import given, strategies as st

from sysdetect._core.probes.wire import pack, unpack

keys = st.none() | st.booleans() | st.integers() | st.text(st.characters()) | st.binary()
plain_data = st.recursive(
    keys | st.floats() | st.complex_numbers(),
    lambda inner: (
        st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys | st.tuples(keys), inner)
    ),
    max_leaves=10,
)

# With the marker, it is a damaged message.
noises = st.binary(max_size=40).filter(lambda noise: b"sysdetect-reply:" not in noise)


@given(plain_data, noises, st.integers(1, 50))
def test_any_value_arrives_whole_after_any_noise_and_in_any_pieces(value, noise, step):
    sent, received, answers = noise + pack(value), bytearray(), []
    for start in range(0, len(sent), step):
        received += sent[start : start + step]
        answers.append(unpack(received))
    assert not any(answers[:-1])
    assert repr(answers[-1]) == repr((value,))  # repr tells 1 from True, and NaN equals itself there.


@given(plain_data, st.data())
def test_a_damaged_message_never_gives_a_value(value, data):
    sent = bytearray(pack(value))
    sent[data.draw(st.integers(0, len(sent) - 1))] ^= data.draw(st.integers(1, 255))
    with contextlib.suppress(ValueError):
        assert unpack(sent) is None


def test_a_subclass_arrives_as_its_base():
    value = [namedtuple("Pair", "a b")(1, 2), OrderedDict(a=IntEnum("E", "x").x), StrEnum("S", "y").y]
    assert repr(unpack(bytearray(pack(value)))[0]) == "[(1, 2), {'a': 1}, 'y']"


def test_code_is_not_plain_data():
    with pytest.raises(TypeError, match="code is not plain data"):
        pack({"a": compile("", "", "exec")})

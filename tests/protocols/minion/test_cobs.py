import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocols.codec import BadPacket
from protocols.minion import cobs
from tests.support import shared

RUNS = st.tuples(st.sampled_from(b"\0\x01\xff"), st.sampled_from([1, 2, 253, 254, 255, 508]))
DATA = st.lists(RUNS, max_size=6).map(lambda runs: b"".join(bytes([b]) * n for b, n in runs))


@pytest.mark.conformance
def test_published_vectors():
    vectors = json.loads(shared("vectors/cobs.json").read_text())
    for vector in vectors["valid"]:
        raw, encoded = bytes.fromhex(vector["raw"]), bytes.fromhex(vector["encoded"])
        assert (cobs.encode(raw), cobs.decode(encoded)) == (encoded, raw)
    for encoded in vectors["invalid"]:
        with pytest.raises(BadPacket):
            cobs.decode(bytes.fromhex(encoded))


@pytest.mark.parametrize(
    ("data", "encoded"),
    [
        (b"", b"\x01"),
        (b"ab\0\0c", b"\x03ab\x01\x02c"),
        (b"a" * 254, b"\xff" + b"a" * 254),
        (b"a" * 254 + b"\0", b"\xff" + b"a" * 254 + b"\x01\x01"),
    ],
)
def test_blocks(data, encoded):
    assert (cobs.encode(data), cobs.decode(encoded)) == (encoded, data)


@given(DATA | st.binary())
def test_any_data_comes_back_and_gains_at_most_a_byte_in_254(data):
    encoded = cobs.encode(data)
    assert 0 not in encoded and cobs.decode(encoded) == data
    assert len(encoded) - len(data) <= max(-(-len(data) // 254), 1)


def test_the_sizes_are_those_of_the_worst_data():
    for room in range(2, 800):
        size = cobs.capacity(room)
        assert cobs.encoded_size(size) == len(cobs.encode(b"a" * size)) <= room
        assert len(cobs.encode(b"a" * (size + 1))) > room


@pytest.mark.parametrize("encoded", [b"", b"\x03a", b"\x03a\0", b"\x01\xff"])
def test_a_bad_encoding_is_refused(encoded):
    with pytest.raises(BadPacket):
        cobs.decode(encoded)

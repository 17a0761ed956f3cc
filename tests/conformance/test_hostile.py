"""A sample of the hostile trials and of the fuzzing. soak.py runs the same by the thousand."""

from zlib import crc32

import pytest

from sim import Seeds
from tests.conformance import soak

pytestmark = pytest.mark.every_protocol


def sample(kind, protocol, count):
    """Each protocol has trials of its own, so that the suite as a whole meets more paths."""
    first, count = crc32(protocol.encode()) % 10**6, -(-count // soak.DEAR.get(protocol, 1))
    results = {trial: kind(protocol, Seeds(0, trial)) for trial in range(first, first + count)}
    assert {trial: problems for trial, (problems, _) in results.items() if problems} == {}
    return {end for _, end in results.values()}


def test_it_conforms_on_hostile_paths(protocol):
    assert "ok" in sample(soak.hostile, protocol, 16)


def test_it_takes_altered_copies_of_its_own_packets(protocol):
    assert sample(soak.wire, protocol, 12) - {"unsupported"}


def test_it_takes_altered_messages_behind_a_valid_mac(protocol):
    if "lied to" not in sample(soak.lies, protocol, 12):
        pytest.skip("it opens nothing with a cipher that ciphers.py taps")

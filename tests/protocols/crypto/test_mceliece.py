import json
from hashlib import shake_256

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pqcrypto.kem import mceliece_6960119 as theirs

from protocols.crypto import mceliece
from protocols.crypto.mceliece import field
from sim import Seeds
from tests.support import Pair, machine, shared

SEED = Seeds().key("mceliece6960119", "client")  # which other tests have put in the cache
elements = st.integers(0, field.SIZE - 1)


def h(data):
    return shake_256(data).digest(32)


def words(positions):
    """The randomness from which encapsulation draws these errors."""
    return np.array([*positions, *[0xFFFF] * (238 - len(positions))], "<u2").tobytes()


def packed(positions):
    return sum(1 << position for position in positions).to_bytes(870, "little")


def encapsulate_with(positions, public_key):
    host = machine()
    host.random = lambda size: words(positions)
    return mceliece.encapsulate(host, public_key)


@given(elements, elements)
def test_the_field_multiplies_as_polynomials_do(left, right):
    product = 0
    for bit in reversed(range(13)):
        product = product << 1 ^ (left if right >> bit & 1 else 0)
        product ^= 0x201B if product >> 13 else 0
    assert field.multiply(left, right) == product
    assert not left or field.multiply(left, field.invert(left)) == 1


def test_a_singular_system_has_no_solution():
    assert field.solve(np.array([[1, 2, 5], [2, 4, 7]])) is None


@pytest.mark.conformance
def test_the_published_answer():
    vector = json.loads(shared("vectors/mceliece6960119pc.json").read_text())
    secret_key, public_key = mceliece.generate(machine(), bytes.fromhex(vector["keygen_seed"]))
    assert shake_256(public_key).hexdigest(64) == vector["public_key_shake256_64"]
    key, ciphertext = encapsulate_with(vector["error_positions"], public_key)
    assert (key.hex(), ciphertext.hex()) == (vector["shared_key"], vector["ciphertext"])
    assert mceliece.decapsulate(machine(), secret_key, ciphertext) == key


@pytest.mark.conformance
def test_pqcrypto_has_the_same_key_and_finds_the_same_error():
    their_public, their_secret = theirs.keygen()
    _, public_key = mceliece.generate(machine(), bytes(their_secret)[:32])
    assert public_key == bytes(their_public)
    positions = range(5, 6960, 58)[:119]
    syndrome = encapsulate_with(positions, public_key)[1][:194]
    assert theirs.decaps(their_secret, syndrome) == h(b"\1" + packed(positions) + syndrome)


@pytest.mark.parametrize("positions", [range(119), range(6841, 6960), range(0, 6900, 58)])
def test_errors_anywhere_are_decoded(positions):
    secret_key, public_key = mceliece.generate(machine(), SEED)
    key, ciphertext = encapsulate_with(positions, public_key)
    assert (len(public_key), len(ciphertext)) == (1_047_319, 226)
    assert ciphertext[194:] == h(b"\2" + packed(positions))
    assert key == h(b"\1" + packed(positions) + ciphertext)
    assert mceliece.decapsulate(machine(), secret_key, ciphertext) == key


def test_an_error_where_the_support_is_zero_is_decoded():
    secret_key, public_key = mceliece.generate(machine(), SEED)
    (zero,) = np.flatnonzero(np.frombuffer(secret_key[-2 * 6960 :], "<u2") == 0)
    key, ciphertext = encapsulate_with([(zero + 50 * n) % 6960 for n in range(119)], public_key)
    assert mceliece.decapsulate(machine(), secret_key, ciphertext) == key


@pytest.mark.parametrize("bit", [0, 1546, 1547, 1552], ids=["c", "c's end", "padding", "C"])
def test_a_changed_ciphertext_is_rejected_implicitly(bit):
    secret_key, public_key = mceliece.generate(machine(), SEED)
    _, ciphertext = mceliece.encapsulate(machine(), public_key)
    changed = (int.from_bytes(ciphertext, "little") ^ 1 << bit).to_bytes(226, "little")
    expected = h(b"\0" + secret_key[:870] + changed)
    assert mceliece.decapsulate(machine(), secret_key, changed) == expected


@pytest.mark.parametrize("weight", [0, 118])
def test_an_error_of_the_wrong_weight_is_rejected(weight):
    secret_key, _ = mceliece.generate(machine(), SEED)
    error = packed(range(weight))
    ciphertext = error[:194] + h(b"\2" + error)
    expected = h(b"\0" + secret_key[:870] + ciphertext)
    assert mceliece.decapsulate(machine(), secret_key, ciphertext) == expected


@pytest.mark.parametrize("positions", [range(118), [0, *range(119)], range(6842, 6961)])
def test_too_few_distinct_positions_give_no_error_vector(positions):
    assert mceliece.fixed_weight(words(positions)) == 0


def test_a_cached_key_costs_the_same():
    host = Pair(cpu="default").client
    first = mceliece.generate(host, SEED)
    once = host.cpu.time_by_operation.total()
    assert mceliece.generate(host, SEED) is first
    assert host.cpu.time_by_operation == {"mceliece.keygen": 2 * once}

from random import Random

import pytest
from nacl.secret import SecretBox

from protocols.crypto import sodium

KEY, NONCE = Random(1).randbytes(32), Random(2).randbytes(24)


@pytest.mark.parametrize("size", [0, 1, 31, 32, 33, 1400, 70_000])
def test_it_agrees_with_pynacls_public_interface(size):
    plaintext = Random(size).randbytes(size // 2).ljust(size, b"\0")
    sealed = sodium.seal(KEY, NONCE, plaintext)
    assert sealed == SecretBox(KEY).encrypt(plaintext, NONCE).ciphertext
    assert sodium.unseal(KEY, NONCE, sealed) == plaintext


def test_no_altered_or_shortened_box_opens():
    sealed = sodium.seal(KEY, NONCE, b"message")
    for at in range(len(sealed)):
        altered = sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :]
        assert sodium.unseal(KEY, NONCE, altered) is None
        assert sodium.unseal(KEY, NONCE, sealed[:at]) is None


@pytest.mark.parametrize(
    ("key", "nonce"), [(KEY[:-1], NONCE), (KEY + b"x", NONCE), (KEY, b""), (KEY, NONCE + b"x")]
)
def test_a_key_or_nonce_of_another_size_never_reaches_c(key, nonce):
    with pytest.raises(ValueError, match="key of 32 bytes and a nonce of 24"):
        sodium.seal(key, nonce, b"message")
    assert sodium.unseal(key, nonce, sodium.seal(KEY, NONCE, b"message")) is None

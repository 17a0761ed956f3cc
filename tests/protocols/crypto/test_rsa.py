import pytest
from cryptography.hazmat.primitives.asymmetric import padding
from cryptography.hazmat.primitives.asymmetric import rsa as library
from cryptography.hazmat.primitives.hashes import SHA1

from protocols.codec import BadPacket
from protocols.crypto import rsa
from tests.support import Pair, machine

OAEP = padding.OAEP(padding.MGF1(SHA1()), SHA1(), None)


@pytest.fixture(scope="module")
def secret():
    return rsa.generate(machine(), b"seed")


@pytest.mark.conformance
def test_openssl_accepts_the_key(secret):
    p, q = int.from_bytes(secret[:128]), int.from_bytes(secret[128:])
    d = pow(3, -1, (p - 1) * (q - 1))
    public = library.RSAPublicNumbers(3, int.from_bytes(rsa.public_key(secret)))
    numbers = library.RSAPrivateNumbers(p, q, d, d % (p - 1), d % (q - 1), pow(q, -1, p), public)
    key = numbers.private_key()  # which tests both primes
    assert key.key_size == 2048
    assert rsa.decrypt(machine(), secret, key.public_key().encrypt(b"theirs", OAEP)) == b"theirs"


@pytest.mark.conformance
@pytest.mark.parametrize("size", [0, 16, 214])
def test_openssl_decrypts_our_padding_under_its_own_key(size):
    key, message = library.generate_private_key(3, 2048), bytes(range(size))
    public = key.public_key().public_numbers().n.to_bytes(256)
    assert key.decrypt(rsa.encrypt(machine(), public, message), OAEP) == message


def test_seeds_fix_the_key_and_the_padding(secret):
    public = rsa.public_key(secret)
    first, again, other = (rsa.encrypt(machine(seed), public, b"x") for seed in (0, 0, 1))
    assert first == again != other
    assert rsa.generate(machine(1), b"seed") == secret != rsa.generate(machine(), b"other")


def test_a_cached_key_costs_what_a_new_one_does():
    miss, hit = (Pair(cpu="default").client for _ in "12")
    for host in (miss, hit):
        rsa.generate(host, b"used by this test alone")
    assert miss.now == hit.now > 0


@pytest.mark.parametrize("public", [b"", bytes(256), b"\xfe" * 256, b"\x7f" * 256, b"\xff" * 257])
def test_a_bad_modulus_is_refused(public):
    with pytest.raises(BadPacket, match="bad public key"):
        rsa.encrypt(machine(), public, b"x")


@pytest.mark.parametrize("ciphertext", [b"", bytes(256), b"\x55" * 256, b"\xff" * 256, bytes(257)])
def test_a_bad_ciphertext_is_refused(secret, ciphertext):
    with pytest.raises(BadPacket, match="bad ciphertext"):
        rsa.decrypt(machine(), secret, ciphertext)


def test_a_message_too_long_is_an_error(secret):
    with pytest.raises(ValueError, match="214 bytes"):
        rsa.encrypt(machine(), rsa.public_key(secret), bytes(215))

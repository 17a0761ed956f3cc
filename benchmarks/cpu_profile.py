"""Measures sim/profiles/default.toml: `python -m benchmarks.cpu_profile > FILE`.

Each cost is the least CPU time of several rounds. OpenSSL's own `speed` command times what it
can, with no Python in the loop. The rest are library or system calls from Python, less the time of
a call that does nothing. A cost per byte is the slope between a short and a long input.
"""

import hashlib
import platform
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from timeit import Timer

import cryptography
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, x25519
from cryptography.hazmat.primitives.hashes import SHA1, SHA256
from nacl import bindings
from nacl._sodium import ffi, lib

from protocols.crypto.certificates import issue
from protocols.crypto.signatures import EcdsaP256

Cost = tuple[str, float, float, str]
Call = Callable[[], object]
SHORT, LONG = 16, 16384
LIBRARY = f"cryptography {cryptography.__version__}"
HASWELL_GHZ = 3.1
ROUNDS = 4
_IN_CACHE = 1 << 17  # long enough to hide the call


def nanoseconds(call: Call) -> float:
    timer = Timer(call, timer=time.process_time)
    count = max(int(0.01 * 50 / timer.timeit(50)), 1)  # a batch takes about 10 ms
    return min(timer.repeat(9, count)) / count * 1e9


def line(short: float, long: float, size: int = LONG) -> tuple[float, float]:
    slope = max(long - short, 0) / (size - SHORT)
    return max(short - slope * SHORT, 0), slope


def openssl_speed(*arguments: str) -> tuple[float, float]:
    def time_of(size: int) -> float:
        command = ["openssl", "speed", "-mr", "-seconds", "1", "-bytes", str(size), *arguments]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return size / float(re.findall(r"^\+F:.*:([\d.]+)$", output, re.MULTILINE)[-1]) * 1e9

    return line(time_of(SHORT), time_of(LONG))


def symmetric() -> Iterator[Cost]:
    version = subprocess.check_output(["openssl", "version"], text=True).split()[1]
    runs = {
        "aes128-gcm": "-aead -evp aes-128-gcm",
        "aes256-gcm": "-aead -evp aes-256-gcm",
        "chacha20-poly1305": "-aead -evp chacha20-poly1305",
        "aes128-cbc.encrypt": "-evp aes-128-cbc",
        "aes128-cbc.decrypt": "-decrypt -evp aes-128-cbc",
        "aes128-cmac": "-cmac aes-128-cbc",
        "aes128-ctr": "-evp aes-128-ctr",
        **{name: f"-evp {name}" for name in ("sha1", "sha256", "sha512", "shake256")},
        **{f"hmac-{name}": f"-hmac {name}" for name in ("sha1", "sha256")},
    }
    for name, arguments in runs.items():
        yield name, *openssl_speed(*arguments.split()), f"openssl {version} speed {arguments}"
    out, data, key = ffi.new("unsigned char[]", LONG + 16), bytes(LONG), bytes(32)
    idle = nanoseconds(lambda: lib.sodium_memcmp(data, key, 0))
    short = nanoseconds(lambda: lib.crypto_secretbox_easy(out, data, SHORT, data, key))
    long = nanoseconds(lambda: lib.crypto_secretbox_easy(out, data, LONG, data, key))
    yield "secretbox", *line(short - idle, long - idle), "libsodium's crypto_secretbox_easy"
    text, table = b"x" * _IN_CACHE, bytes(reversed(range(256)))
    yield "scan", 0, nanoseconds(lambda: text.find(0)) / _IN_CACHE, "memchr, by bytes.find"
    loop = nanoseconds(lambda: text.translate(table)) / _IN_CACHE
    yield "cobs", 0, loop, "a C loop that rewrites each byte, by bytes.translate"
    # Making a key is one exponentiation, as is using one.
    output = subprocess.check_output(
        ["openssl", "speed", "-mr", "-seconds", "1", "ffdh2048"],
        text=True,
        stderr=subprocess.DEVNULL,
    )
    rate = float(re.findall(r"^\+F8:\d+:2048:([\d.]+)", output, re.MULTILINE)[0])
    for name in ("ffdhe2048.keygen", "ffdhe2048.exchange"):
        yield name, 1e9 / rate, 0, f"openssl {version} speed ffdh2048"


def public_key() -> Iterator[Cost]:
    curve, ecdsa, message = ec.SECP256R1(), ec.ECDSA(SHA256()), hashlib.sha256().digest()
    p256, x, ed = (
        ec.generate_private_key(curve),
        x25519.X25519PrivateKey.generate(),
        ed25519.Ed25519PrivateKey.generate(),
    )
    p256_public, x_public, ed_public = p256.public_key(), x.public_key(), ed.public_key()
    p256_signature, ed_signature = p256.sign(message, ecdsa), ed.sign(message)
    modulus, oaep = (
        rsa.generate_private_key(3, 2048),
        padding.OAEP(padding.MGF1(SHA1()), SHA1(), None),
    )
    rsa_public = modulus.public_key()
    ciphertext = rsa_public.encrypt(message, oaep)
    der = issue("server.example", EcdsaP256(), bytes(32)).chain[0]

    usual, pkcs1 = rsa.generate_private_key(65537, 2048), padding.PKCS1v15()
    usual_public, rsa_signature = usual.public_key(), usual.sign(message, pkcs1, SHA256())
    transported = usual_public.encrypt(message, pkcs1)
    point = bindings.crypto_scalarmult_ed25519_base_noclamp(message)

    def parse() -> object:
        certificate = x509.load_der_x509_certificate(der)
        return certificate.extensions, certificate.public_key()

    calls: dict[str, Call] = {
        "p256.keygen": lambda: ec.generate_private_key(curve),
        "p256.exchange": lambda: p256.exchange(ec.ECDH(), p256_public),
        "x25519.keygen": x25519.X25519PrivateKey.generate,
        "x25519.exchange": lambda: x.exchange(x_public),
        "ecdsa-p256.sign": lambda: p256.sign(message, ecdsa),
        "ecdsa-p256.verify": lambda: p256_public.verify(p256_signature, message, ecdsa),
        "ed25519.sign": lambda: ed.sign(message),
        "ed25519.verify": lambda: ed_public.verify(ed_signature, message),
        "rsa2048-e3.encrypt": lambda: rsa_public.encrypt(message, oaep),
        "rsa2048-e3.decrypt": lambda: modulus.decrypt(ciphertext, oaep),
        "rsa2048.encrypt": lambda: usual_public.encrypt(message, pkcs1),
        "rsa2048.decrypt": lambda: usual.decrypt(transported, pkcs1),
        "rsa2048.sign": lambda: usual.sign(message, pkcs1, SHA256()),
        "rsa2048.verify": lambda: usual_public.verify(rsa_signature, message, pkcs1, SHA256()),
        "x509.parse": parse,
    }
    idle = nanoseconds(lambda: p256.key_size)
    for name, call in calls.items():
        yield name, nanoseconds(call) - idle, 0, LIBRARY
    multiply = nanoseconds(lambda: bindings.crypto_scalarmult_ed25519_noclamp(message, point))
    yield "ed25519.multiply", multiply - idle, 0, "libsodium's crypto_scalarmult_ed25519_noclamp"
    keygen = Timer(lambda: rsa.generate_private_key(3, 2048), timer=time.process_time).timeit(20)
    yield "rsa2048-e3.keygen", keygen / 20 * 1e9, 0, f"{LIBRARY}, mean of 20"


def kernel() -> Iterator[Cost]:
    with ExitStack() as stack:
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        udp.connect(udp.getsockname())
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        short, long, idle = bytes(SHORT), bytes(1472), nanoseconds(udp.fileno)
        trips = [nanoseconds(partial(_loop, udp, data)) - 2 * idle for data in (short, long)]
        fixed, by_byte = line(trips[0] / 2, trips[1] / 2, len(long))
        for name in ("packet.send", "packet.receive"):
            yield name, fixed, by_byte, "half of a UDP send and receive on Linux's loopback"
        opening = min(_open_and_close(listener) for _ in range(2000))
        # Six packets pass, each sent and received, and those are charged on their own.
        source = "half of a loopback connect, accept and close, less its six packets"
        yield "tcp.open", max(opening - 12 * fixed, 0) / 2, 0, source


def _loop(udp: socket.socket, data: bytes) -> None:
    udp.send(data)
    udp.recv(2048)


def _open_and_close(listener: socket.socket) -> float:
    start = time.process_time_ns()
    with socket.socket() as client:
        client.connect(listener.getsockname())
        listener.accept()[0].close()
    return time.process_time_ns() - start


def mceliece() -> Iterator[Cost]:
    """No library has this variant, so these are the McTiny paper's own cycle counts."""
    cycles = {
        "mceliece.keygen": 0.71e9,
        "mceliece.encapsulate": 153_944,
        "mceliece.decapsulate": 305_880,
        "mceliece.block": 20.8e6 / 952,
    }
    for name, count in cycles.items():
        yield name, count / HASWELL_GHZ, 0, f"McTiny §10.5: {count:,.0f} cycles at 3.1 GHz"


def main() -> None:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print("# Written by `python -m benchmarks.cpu_profile`, which gives the method.")
    print("format = 1")
    print(f'description = "A present-day server: {model[1] if model else platform.machine()}"')
    print("cores = 4\n\n[costs]")
    rounds = [[*kernel(), *symmetric(), *public_key(), *mceliece()] for _ in range(ROUNDS)]
    for costs in zip(*rounds, strict=True):
        name, fixed, by_byte, source = min(costs, key=lambda cost: cost[1] + 1500 * cost[2])
        slope = f", ns_per_byte = {by_byte:.3g}" if by_byte else ""
        print(f'"{name}" = {{ ns = {round(fixed)}{slope}, source = "{source}" }}')


if __name__ == "__main__":
    main()

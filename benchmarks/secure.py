"""What simulating the cryptography costs: a request beside OpenSSL, and bulk beside plain TCP.

The yardstick for a request is a handshake between two OpenSSL connections in memory, with the same
suite and the chain `minimal`. Ours is a whole trial, from building the network to the last byte. It
makes new ephemeral keys, and makes and verifies the handshake's signature. But a process parses and
verifies a chain only once, where OpenSSL does in each handshake. The floor of a trial is the same
exchange on plain TCP, and those public-key operations.

Runs are interleaved and timed in CPU seconds, and the least of each counts.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count

from cryptography import x509
from OpenSSL import SSL, crypto
from OpenSSL._util import lib

from benchmarks.timing import race
from experiments.config import Conditions
from experiments.testbed import Outcome, Testbed
from experiments.workloads import SERVER_NAME, Measurement, Request
from protocols.crypto.certificates import issue
from protocols.crypto.exchange import P256, p256_key
from protocols.crypto.signatures import EcdsaP256
from protocols.runtime import MS, Machine
from sim import Seeds

BATCH = 30
ROUNDS = 15
BULK_ROUNDS = 5
SIZE = 10_000_000
BULK = (
    "tcp",
    "tls12",
    "tls13",
    "turbotls",
    "tcpcrypt-rfc",
    "utls",
    "tcpcrypt",
    "minimalt",
    "mctiny",
    "quic",
)
MINIMAL = Conditions.of(chain="minimal")
_trials = count()


def request(protocol: str, response: int, path: Conditions = Conditions()) -> Outcome[Measurement]:
    """From building the network to the last byte. Each trial has new ephemeral keys."""
    outcome = Testbed(path, Seeds(0, next(_trials))).run(protocol, Request(response=response))
    assert outcome.status == "ok", outcome.reason
    return outcome


def openssl_contexts() -> tuple[SSL.Context, SSL.Context]:
    """With the algorithms and the chain of the suite `p256`."""
    identity = issue(SERVER_NAME, EcdsaP256(), bytes(32))
    client, server = SSL.Context(SSL.TLS_METHOD), SSL.Context(SSL.TLS_METHOD)
    for context in (client, server):
        lib.SSL_CTX_set1_curves_list(context._context, b"P-256")
        context.set_tls13_ciphersuites(b"TLS_AES_128_GCM_SHA256")
    server.use_certificate(x509.load_der_x509_certificate(identity.chain[0]))
    server.use_privatekey(p256_key(identity.secret))
    server.set_options(SSL.OP_NO_TICKET)  # it still issues two, but of the cheapest kind
    client.set_verify(SSL.VERIFY_PEER)
    store = client.get_cert_store()
    assert store
    store.add_cert(crypto.X509.from_cryptography(x509.load_der_x509_certificate(identity.root)))
    return client, server


def openssl_handshake(contexts: tuple[SSL.Context, SSL.Context]) -> None:
    client, server = map(SSL.Connection, contexts)
    client.set_connect_state()
    server.set_accept_state()
    for speaker, listener in ((client, server), (server, client), (client, server)):
        with suppress(SSL.WantReadError):
            speaker.do_handshake()
        listener.bio_write(speaker.bio_read(1 << 14))
    server.do_handshake()


def public_keys(machine: Machine) -> None:
    """All that a trial does with them."""
    secret, offer = P256().offer(machine)
    shared, reply = P256().answer(machine, offer)
    assert P256().finish(machine, secret, reply) == shared
    signature = EcdsaP256().sign(machine, bytes(32), shared)
    EcdsaP256().verify(machine, EcdsaP256().public_key(bytes(32)), shared, signature)


def timed(work: Callable[[], object], times: int = 1) -> float:
    start = time.process_time()
    for _ in range(times):
        work()
    return (time.process_time() - start) / times


def requests() -> None:
    runs: dict[str, Callable[[], object]] = {
        "OpenSSL's handshake": partial(openssl_handshake, openssl_contexts()),
        "tls13, 100 B response": partial(request, "tls13", 100, MINIMAL),
        "tls13, 14 kB response": partial(request, "tls13", 14_000, MINIMAL),
        "tcp, 14 kB response": partial(request, "tcp", 14_000),
        "public keys alone": partial(public_keys, Testbed().client),
    }
    times = race({name: partial(timed, run, BATCH) for name, run in runs.items()}, ROUNDS)
    yardstick = times["OpenSSL's handshake"]
    for name, seconds in times.items():
        print(f"  {name:24}{1000 * seconds:8.2f} ms, {seconds / yardstick:.2f}×")


def transfers() -> None:
    path = Conditions.of(rtt=20 * MS)
    packets = {}

    def transfer(name: str) -> None:
        outcome = request(name, SIZE, path)
        packets[name] = outcome.packets_up + outcome.packets_down

    times = race({name: partial(timed, partial(transfer, name)) for name in BULK}, BULK_ROUNDS)
    print(f"{SIZE // 10**6} MB over 100 Mbit/s and 20 ms")
    for name, seconds in times.items():
        ratio = seconds / times["tcp"]
        more = packets[name] / packets["tcp"]
        print(
            f"  {name:14}{seconds:5.2f} s, {ratio:.2f}×; {packets[name]:,} packets, {more:.2f}×;"
            f" {ratio / more:.2f}× the time for each"
        )


if __name__ == "__main__":
    requests()
    transfers()

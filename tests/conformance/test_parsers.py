"""Every parser, on altered copies of what it reads in real exchanges.

A parser is any `decode` class method under `protocols`, so a new one is covered unasked.
"""

import inspect
import pkgutil
from collections import defaultdict
from contextlib import ExitStack, suppress
from importlib import import_module
from random import Random
from unittest.mock import patch

import pytest

import protocols
from experiments.contenders import NAMES
from protocols.codec import BadPacket
from protocols.crypto.certificates import Trust
from protocols.dns import wire as dns
from protocols.ip.wire import UDP, Datagram, Packet
from protocols.minion import cobs
from protocols.quic import frames
from protocols.quic import server as quic_server
from protocols.quic.tokens import Tokens
from protocols.tcpcrypt.wire import Suboption
from protocols.tls import Alert, certificate
from protocols.tls.records import Splitter
from protocols.tls.v12.wire import CertificateRequest
from tests.conformance.fuzzing import mutate
from tests.support import Pair, exchange, machine

MODULES = [
    import_module(found.name)
    for found in pkgutil.walk_packages(protocols.__path__, "protocols.")
    if not found.name.endswith(".layers")  # scapy's
]
CLASSES = {
    f"{module.__name__}.{name}": value
    for module in MODULES
    for name, value in inspect.getmembers(module, inspect.isclass)
    if value.__module__ == module.__name__ and isinstance(vars(value).get("decode"), classmethod)
}
# These read or write in other ways.
OTHERS = {
    "cobs": (cobs, "decode", cobs.encode),
    "protocols.ip.wire.Packet": (Packet, "decode", None),  # it is read with its checksum in place
    "QUIC's frames": (frames, "decode", frames.encode),
    "QUIC's headers": (quic_server, "first_header", None),
    "dns": (dns, "decode", None),  # dnspython writes it
    "tcpcrypt's suboptions": (Suboption, "decode_all", None),
}
PARSERS = {name: (cls, "decode", cls.encode) for name, cls in CLASSES.items()} | OTHERS


@pytest.fixture(scope="module")
def corpus():
    """For each parser, one input of each length that it was given, with its other arguments."""
    found = defaultdict(dict)

    def tap(name, real):
        def parse(data, *more):
            found[name][len(data)] = bytes(data), more
            return real(data, *more)

        return parse

    with ExitStack() as stack:
        for name, (owner, attribute, _) in PARSERS.items():
            stack.enter_context(
                patch.object(owner, attribute, tap(name, getattr(owner, attribute)))
            )
        for protocol in NAMES:
            for state in ("resumed",) if protocol == "mctiny" else ("cold", "resumed"):
                _, _, packets = exchange(protocol, state=state, response=3000)
                if (packet := Packet.decode(packets[0].data)).protocol == UDP:
                    Datagram.decode(packet.payload)
        CertificateRequest.decode(CertificateRequest((0x0401, 0x0403)).encode())
    return found


@pytest.mark.parametrize("name", PARSERS)
def test_a_parser_refuses_its_input_or_reads_what_it_can_write_back(corpus, name, fuzz):
    (owner, attribute, encode), random = PARSERS[name], Random(name)
    parse, samples, refused = getattr(owner, attribute), list(corpus[name].values()), 0
    assert samples, "no exchange reaches this parser: give it a sample in `corpus`"
    for _ in range(count := 600 * fuzz):
        data, more = random.choice(samples)
        for _ in range(random.choice((0, 1, 1, 1, 2, 5))):
            data = mutate(random, data)
        try:
            message = parse(data, *more)
        except (BadPacket, Alert):
            refused += 1
        else:
            assert not encode or parse(encode(message), *more) == message, data.hex()
    assert 0 < refused < count


def test_a_compressed_chain_is_refused_or_is_the_one_that_was_sent(fuzz):
    random, host, chain = Random(0), machine(), (Random(1).randbytes(200) * 3,)
    _, sent = certificate.present(chain, b"", certificate.offer(Trust(), compression=True))
    plain = certificate.decompress(host, sent)
    for _ in range(600 * fuzz):
        with suppress(BadPacket):
            assert certificate.decompress(host, mutate(random, sent)) == plain


def test_no_altered_token_of_quic_s_proves_an_address(fuzz):
    tokens, random = Tokens(Pair().server), Random(0)
    client = bytes(4), 443
    issued = tokens.for_retry(client, b"old id", b"new id"), tokens.for_later(client[0])
    for token in random.choices(issued, k=600 * fuzz):
        shown = random.choice((token, mutate(random, token), mutate(random, token)))
        assert bool(tokens.check(shown, client, b"new id")) == (shown == token)


def test_the_record_splitter_gives_back_a_prefix_of_any_stream():
    random, records = Random(0), b"\x16\x03\x03\x00\x04abcd\x17\x03\x03\x00\x00" * 3
    for _ in range(600):
        stream, splitter, whole = mutate(random, records), Splitter(), []
        cut = random.randint(0, len(stream))
        try:
            for piece in (stream[:cut], stream[cut:]):
                whole.extend(splitter.feed(piece))
        except Alert:
            assert stream.startswith(b"".join(whole))
        else:
            assert b"".join(whole) + splitter.buffer == stream

"""The directory and the name service (§3.4). Between them, a service record is two TXT records.

Each is a label and then binary, with a twelfth of the record's life as its TTL. A record must fit
one packet, and one DNS message of 1,232 bytes. A registration may replace only the name in its
certificate. One that fails is counted, and not tried again.
"""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from cryptography import x509
from dns.exception import DNSException
from dns.name import from_text
from dns.rdata import Rdata
from dns.rdataclass import IN
from dns.rdatatype import RdataType
from dns.rdtypes.ANY.TXT import TXT

from protocols import dns
from protocols.codec import BadPacket, split
from protocols.ip import Address, Udp
from protocols.minimalt.record import ServiceRecord, certificates_of, record_of
from protocols.runtime import SECOND, Runtime

MAX_QUESTIONS = 1024
"""How many names a directory may be waiting for."""
DNS_TRIES = 6
"""They take 32 s. A stale record that is still good then serves in place of a new one."""
MAX_CACHED = 65_536
_LABELS = (b"minimalt-cert=", b"minimalt-ecert=")

Answer = Callable[[bytes | None], None]


class Registry(Protocol):
    """What answers a server's requestCert and giveCert RPCs."""

    def look_up(self, name: str, answer: Answer) -> None: ...

    def register(self, record: bytes) -> bool: ...


class NameService:
    """It takes the records of servers that `root` vouches for, and serves them by DNS."""

    def __init__(self, udp: Udp, root: bytes) -> None:
        self._records = _Records(udp.runtime, root)
        self._zone = dns.Server(udp)

    def look_up(self, name: str, answer: Answer) -> None:
        answer(self._records.get(name))

    def register(self, record: bytes) -> bool:
        if not (name := self._records.put(record)):
            return False
        ephemeral = ServiceRecord.decode(record).ephemeral
        texts = (label + part for label, part in zip(_LABELS, certificates_of(record), strict=True))
        ttl = min((ephemeral.expiry - ephemeral.stale_at) // SECOND, 2**31 - 1)
        self._zone.publish(name, ttl, *(TXT(IN, RdataType.TXT, split(text, 255)) for text in texts))
        return True


class Directory:
    """It asks the DNS server at `resolver` for what it has not cached.

    With none, it is its own name service (§5.4), and has only what is registered with it.
    """

    def __init__(self, udp: Udp, root: bytes, resolver: Address | None = None) -> None:
        self._udp = udp
        self._resolver = resolver
        self._cache = _Records(udp.runtime, root)
        self._waiting: dict[str, list[Answer]] = {}

    def look_up(self, name: str, answer: Answer) -> None:
        name = name.lower()
        if record := self._cache.get(name, fresh=True):
            answer(record)
        elif name in self._waiting:
            self._waiting[name].append(answer)
        elif self._resolver and len(self._waiting) < MAX_QUESTIONS and _is_host_name(name):
            self._waiting[name] = [answer]
            on_texts = partial(self._on_texts, name)
            dns.look_up(
                self._udp,
                self._resolver,
                name,
                RdataType.TXT,
                on_texts,
                lambda _: on_texts([]),
                DNS_TRIES,
            )
        else:
            answer(self._cache.get(name))

    def register(self, record: bytes) -> bool:
        return self._cache.put(record) is not None

    def _on_texts(self, name: str, records: list[Rdata]) -> None:
        texts = [b"".join(record.strings) for record in records if isinstance(record, TXT)]
        parts = [
            text[len(label) :] for label in _LABELS for text in texts if text.startswith(label)
        ]
        if len(parts) == len(_LABELS):
            self._cache.put(record_of(*parts), name)
        for answer in self._waiting.pop(name):
            answer(self._cache.get(name))


class _Records:
    """The newest record of each name that has been checked. The oldest entries make room."""

    def __init__(self, runtime: Runtime, root: bytes) -> None:
        self._runtime = runtime
        self._root = root
        self._records: dict[str, ServiceRecord] = {}

    def get(self, name: str, *, fresh: bool = False) -> bytes | None:
        if record := self._records.get(name.lower()):
            ephemeral = record.ephemeral
            if self._runtime.now < (ephemeral.stale_at if fresh else ephemeral.expiry):
                return record.encode()
        return None

    def put(self, encoded: bytes, name: str | None = None) -> str | None:
        """Return the name that it is kept under: by default, the one in its certificate."""
        try:
            record = ServiceRecord.decode(encoded)
            name = name or _subject(record)
            record.verify(self._runtime, self._root, name)
            known = self._records.get(name)
            if known and known.ephemeral.not_before > record.ephemeral.not_before:
                raise BadPacket("minimalt record: superseded")
        except BadPacket as reason:
            self._runtime.counters[str(reason)] += 1
            return None
        self._records[name] = record
        if len(self._records) > MAX_CACHED:
            del self._records[next(iter(self._records))]
        return name


def _subject(record: ServiceRecord) -> str:
    try:
        subject = x509.load_der_x509_certificate(record.chain[0]).subject
        name = str(subject.get_attributes_for_oid(x509.OID_COMMON_NAME)[0].value).lower()
    except (IndexError, TypeError, ValueError, x509.InvalidVersion):
        raise BadPacket("x509: unreadable certificate") from None
    if not _is_host_name(name):
        raise BadPacket("x509: wrong name")
    return name


def _is_host_name(name: str) -> bool:
    try:
        return name.isascii() and len(from_text(name)) > 1
    except (DNSException, ValueError):
        return False

"""X.509: issuing a server's minimal chain from a seed, and checking any against a trusted root."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, partial
from hashlib import sha256
from itertools import pairwise

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from protocols.codec import BadPacket
from protocols.crypto import der, ocsp, transparency
from protocols.crypto.authority import Authority, Check, KeyType, draft, extension, scheme_for
from protocols.crypto.signatures import Signature
from protocols.runtime import EPOCH, Machine

UNREADABLE = (
    ValueError,
    TypeError,
    UnsupportedAlgorithm,
    x509.DuplicateExtension,
    x509.ExtensionNotFound,
    x509.InvalidVersion,
    x509.UnsupportedGeneralNameType,
)


@dataclass(frozen=True)
class Trust:
    """What a client holds beside its root, and what it asks of a chain."""

    schemes: tuple[Signature, ...] = ()
    """The authorities'. With none, they have the leaf's."""
    intermediates: tuple[bytes, ...] = ()
    """Those that it has already, so that a server need not send them."""
    logs: tuple[transparency.Log, ...] = ()
    """Each must have given the leaf an SCT."""
    asks_status: bool = False
    """Whether it asks for a stapled OCSP response. As in browsers, it can do without."""


@dataclass(frozen=True)
class Identity:
    name: str
    scheme: KeyType
    secret: bytes
    chain: tuple[bytes, ...]
    """What the server presents, in DER, its own certificate first."""
    root: bytes
    """What a client must trust."""
    issuer: Authority
    """Of the server's own certificate."""
    trust: Trust = Trust()
    """What else a client needs."""
    staple: bytes = b""
    """An OCSP response, for a client that asks."""


def secrets_of(seed: bytes, count: int) -> list[bytes]:
    return [sha256(seed + bytes([level])).digest() for level in range(count)]


@lru_cache(64)
def issue(
    name: str, scheme: KeyType, seed: bytes, issuers: int = 1, authorities: Signature | None = None
) -> Identity:
    """A certificate for `name` under so many authorities. With none, it is self-signed."""
    signer = authorities if authorities and issuers else scheme
    if not isinstance(signer, Signature):
        raise ValueError(f"a key of {scheme.name} cannot sign, so it needs an authority")
    secrets = secrets_of(seed, issuers + 1)
    names = [name, *(f"firstflight authority {level}" for level in range(issuers, 0, -1))]
    holders = [Authority(_name(n), signer, s) for n, s in zip(names, secrets, strict=True)]
    chain = []
    for level, secret in enumerate(secrets):
        issuer = holders[min(level + 1, issuers)]
        key_info = (signer if level else scheme).key_info(secret)
        make = partial(_draft, level, names[level], key_info, issuer)
        chain.append(
            signer.certify(issuer.secret, make(0)) if signer is scheme else issuer.certify(make)
        )
    sent = tuple(chain[: max(issuers, 1)])
    trust = Trust() if signer is scheme else Trust((signer,))
    return Identity(name, scheme, secrets[0], sent, chain[-1], holders[min(1, issuers)], trust)


@lru_cache(64)
def longest_certificate(scheme: Signature) -> int:
    """Of those that `issue` makes for a name of up to 32 bytes."""
    issuer = Authority(_name("x" * 32), scheme, bytes(32))
    return issuer.length_of(_draft(0, "x" * 32, issuer.key_info, issuer, 0), scheme.size)


def _draft(level: int, subject: str, key_info: bytes, issuer: Authority, attempt: int) -> bytes:
    """Level 0 is the server's, and the rest are authorities'."""
    extensions = [extension(x509.BasicConstraints(level > 0, None), critical=True)]
    if not level:
        extensions.append(extension(x509.SubjectAlternativeName([x509.DNSName(subject)])))
    return draft(level + 1 + attempt, issuer, _name(subject), key_info, extensions)


def _name(text: str) -> bytes:
    return x509.Name([x509.NameAttribute(x509.OID_COMMON_NAME, text)]).public_bytes()


def verify_chain(
    machine: Machine,
    scheme: KeyType,
    chain: Sequence[bytes],
    root: bytes,
    name: str | None,
    date: datetime = EPOCH,
    trust: Trust = Trust(),
    staple: bytes = b"",
) -> object:
    """Return the public key that the chain binds to `name` (None: any), or raise `BadPacket`."""
    if not chain:
        raise BadPacket("x509: no certificate")
    path = (*chain, *(each for each in trust.intermediates if each not in chain), root)
    for parsed in (*chain, staple) if staple else chain:
        machine.charge("x509.parse", len(parsed))
    try:
        key, outcomes = _read_path(scheme, path[: path.index(root) + 1], name, date, trust, staple)
    except UNREADABLE:
        raise BadPacket("x509: unreadable certificate") from None
    for signer, is_valid in outcomes:
        signer.enforce(machine, is_valid)
    return key


@lru_cache(64)
def _read_path(
    scheme: KeyType,
    path: tuple[bytes, ...],
    name: str | None,
    date: datetime,
    trust: Trust,
    staple: bytes,
) -> tuple[object, list[tuple[Signature, bool]]]:
    """The key, and whether each signature is valid. Trials share a chain, so it is checked once."""
    certificates = [x509.load_der_x509_certificate(each) for each in path]
    leaf = certificates[0]
    issuer = certificates[:2][-1]
    names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    hosts = map(str.lower, names.get_values_for_type(x509.DNSName))
    if name is not None and name.lower() not in hosts:
        raise BadPacket("x509: wrong name")
    if not all(c.not_valid_before_utc <= date <= c.not_valid_after_utc for c in certificates):
        raise BadPacket("x509: out of date")
    schemes = trust.schemes or ([scheme] if isinstance(scheme, Signature) else [])
    checks = [_link(schemes, *pair, depth) for depth, pair in enumerate(pairwise(certificates))]
    checks += transparency.read(trust.logs, leaf, der.key_info(issuer.tbs_certificate_bytes), date)
    if staple:
        checks.append(ocsp.read(schemes, staple, leaf, issuer, date))
    outcomes = [
        (signer.certifier, signer.certifier.is_valid(key, message, signature))
        for signer, key, message, signature in checks
    ]
    return scheme.read_key(leaf), outcomes


def _link(
    schemes: Iterable[Signature], subject: x509.Certificate, issuer: x509.Certificate, depth: int
) -> Check:
    if subject.issuer != issuer.subject:
        raise BadPacket("x509: unknown issuer")
    limits = issuer.extensions.get_extension_for_class(x509.BasicConstraints).value
    if not limits.ca or (limits.path_length is not None and depth > limits.path_length):
        raise BadPacket("x509: the issuer is no authority")
    scheme = scheme_for(schemes, subject.signature_algorithm_oid, subject.signature)
    return scheme, scheme.read_key(issuer), subject.tbs_certificate_bytes, subject.signature

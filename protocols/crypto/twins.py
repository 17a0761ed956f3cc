"""The shape of a real chain, from its certificates: enough to issue a twin without its keys.

A twin has the root only if the real chain was sent with it. The real signatures and dates are not
checked, and the hash is not copied: a twin signs with its algorithm's usual one. KEMTLS, whose leaf
has a KEM's key, takes the algorithm of the leaf's issuer.
"""

from collections.abc import Sequence

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import PublicKeyAlgorithmOID

from protocols.crypto import der
from protocols.crypto.authority import extension
from protocols.crypto.chains import Chain, Template
from protocols.crypto.signatures import ISSUING, SIGNATURES

MAX_CERTIFICATES = 20
MAX_SCTS = 20
_COPIED = (
    x509.AuthorityInformationAccess,
    x509.CertificatePolicies,
    x509.CRLDistributionPoints,
    x509.SubjectKeyIdentifier,
)
"""What cannot keep a twin from being verified. Padding stands for any other extension."""
_BY_OID = {scheme.oid: name for name, scheme in ISSUING.items()}
_CURVES = {"secp256r1": "p256", "secp384r1": "p384", "secp521r1": "p521"}
_RSA_PKCS1 = "1.2.840.113549.1.1."
_ECDSA = "1.2.840.10045.4."


class NoTwin(ValueError):
    """The message says why, to whoever gave the certificates."""


def shape_of(name: str, certificates: Sequence[x509.Certificate]) -> Chain:
    """They may be in any order, and repeated."""
    ordered = _in_order(list(dict.fromkeys(certificates)))
    templates = [_template(each, is_leaf=each is ordered[0]) for each in ordered]
    top = ordered[-1]
    if top.issuer == top.subject:
        return Chain(name, tuple(templates), sends_root=True)
    algorithm = _supported(_signers_algorithm(top), f"the signature on {_called(top)}", False)
    return Chain(name, (*templates, Template(top.issuer.public_bytes(), algorithm=algorithm)))


def _in_order(left: list[x509.Certificate]) -> list[x509.Certificate]:
    if len(left) > MAX_CERTIFICATES:
        raise NoTwin(
            f"it has {len(left)} certificates, and the limit is {MAX_CERTIFICATES}. "
            "Give one server's chain, and no bundle of authorities"
        )
    leaves = [each for each in left if not _is_authority(each)]
    if len(left) == 1 and left[0].issuer == left[0].subject:
        leaves = left[:]  # `openssl req -x509` marks a self-signed server as an authority
    if not leaves:
        raise NoTwin(
            "it has only authorities' certificates, and not the server's own. "
            "Of certbot's files, give fullchain.pem"
        )
    ordered = [leaves[0]]
    left.remove(leaves[0])
    while left:
        top = ordered[-1]
        issuers = [each for each in left if each.subject == top.issuer != top.subject]
        if not issuers:
            raise NoTwin(
                f"{_called(left[0])} is no part of the chain of {_called(ordered[0])}, "
                f"or a certificate between them is missing"
            )
        ordered.append(min(issuers, key=lambda each: each.issuer == each.subject))
        left.remove(ordered[-1])
    return ordered


def _is_authority(certificate: x509.Certificate) -> bool:
    if certificate.version is x509.Version.v1:  # which has no extensions
        return certificate.issuer == certificate.subject
    values = (each.value for each in certificate.extensions)
    return any(isinstance(value, x509.BasicConstraints) and value.ca for value in values)


def _template(certificate: x509.Certificate, is_leaf: bool) -> Template:
    algorithm = _supported(
        _key_algorithm(certificate), f"the key of {_called(certificate)}", is_leaf
    )
    copied: list[x509.ExtensionType] = []
    names: list[str] = []
    scts = 0
    for value in (each.value for each in certificate.extensions):
        if isinstance(value, x509.SubjectAlternativeName):
            names = value.get_values_for_type(x509.DNSName)
        elif isinstance(value, x509.PrecertificateSignedCertificateTimestamps):
            scts = len(value)
        elif isinstance(value, x509.AuthorityKeyIdentifier) and value.key_identifier:
            copied.append(x509.AuthorityKeyIdentifier(value.key_identifier, None, None))
        elif isinstance(value, _COPIED) or (
            isinstance(value, x509.ExtendedKeyUsage) and x509.OID_SERVER_AUTH in value
        ):
            copied.append(value)
    if scts > MAX_SCTS:
        raise NoTwin(f"{_called(certificate)} has {scts} SCTs, and the limit is {MAX_SCTS}")
    return Template(
        certificate.subject.public_bytes(),
        len(certificate.public_bytes(Encoding.DER)),
        tuple(map(extension, copied)),
        tuple(filter(str.isascii, names[1:])),  # the twin's own name takes the first one's place
        scts,
        algorithm,
    )


def _key_algorithm(certificate: x509.Certificate) -> str:
    oid = certificate.public_key_algorithm_oid
    if oid not in (PublicKeyAlgorithmOID.RSAES_PKCS1_v1_5, PublicKeyAlgorithmOID.EC_PUBLIC_KEY):
        return _named(oid)
    key = certificate.public_key()
    if isinstance(key, rsa.RSAPublicKey):
        return f"rsa{key.key_size}"
    assert isinstance(key, ec.EllipticCurvePublicKey)
    return _CURVES.get(key.curve.name, key.curve.name)


def _signers_algorithm(certificate: x509.Certificate) -> str:
    """A root is seldom sent, so its key shows only in the length of its signature."""
    oid = certificate.signature_algorithm_oid
    if oid.dotted_string.startswith(_RSA_PKCS1):
        return f"rsa{8 * len(certificate.signature)}"
    if oid.dotted_string.startswith(_ECDSA):
        longest = max(map(len, der.contents(b"".join(der.contents(certificate.signature)))))
        return "p256" if longest <= 33 else "p384" if longest <= 49 else "p521"
    return _named(oid)


def _named(oid: x509.ObjectIdentifier) -> str:
    known = oid._name != "Unknown OID"
    return _BY_OID.get(oid, oid._name if known else f"the algorithm {oid.dotted_string}")


def _supported(algorithm: str, what: str, is_leaf: bool) -> str:
    ours = SIGNATURES if is_leaf else ISSUING
    if algorithm not in ours:
        whose = "a server's" if is_leaf else "an authority's"
        raise NoTwin(f"{what} is {algorithm}, but {whose} must be one of {', '.join(ours)}")
    return algorithm


def _called(certificate: x509.Certificate) -> str:
    return repr(certificate.subject.rfc4514_string()[:80])

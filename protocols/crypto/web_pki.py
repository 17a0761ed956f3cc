"""Chains like those of public web servers.

Their sizes are the 5th, 50th and 95th percentiles in draft-ietf-tls-cert-abridge: 2,308, 4,032 and
5,609 bytes. The median leaf there has 1,664. The extensions are those that the CA/Browser Forum's
Baseline Requirements call for (§7.1.2).

Our authorities' names and extensions are more alike than real ones, so long chains compress better.
"""

from base64 import b32encode
from hashlib import sha1

from cryptography import x509

from protocols.crypto.authority import extension
from protocols.crypto.chains import Chain, Template

_DOMAIN_VALIDATED = x509.ObjectIdentifier("2.23.140.1.2.1")
_PURPOSES = (x509.OID_SERVER_AUTH, x509.OID_CLIENT_AUTH)
_ROOT = "Example Root CA"


def _name(common_name: str) -> bytes:
    parts = {
        x509.OID_COUNTRY_NAME: "ZZ",
        x509.OID_ORGANIZATION_NAME: "firstflight",
        x509.OID_COMMON_NAME: common_name,
    }
    return x509.Name([x509.NameAttribute(*part) for part in parts.items()]).public_bytes()


def _key_id(holder: str) -> bytes:
    """RFC 5280 §4.2.1.2 allows any unique number."""
    return sha1(holder.encode()).digest()


def _extensions(subject: str, issuer: str) -> tuple[bytes, ...]:
    def url(service: str, file: str) -> x509.UniformResourceIdentifier:
        return x509.UniformResourceIdentifier(f"http://{service}.pki.example/{file}")

    file = issuer.replace(" ", "")
    access = [
        x509.AccessDescription(x509.OID_OCSP, url("ocsp", "")),
        x509.AccessDescription(x509.OID_CA_ISSUERS, url("crt", f"{file}.crt")),
    ]
    revocations = x509.DistributionPoint([url("crl", f"{file}.crl")], None, None, None)
    values = (
        x509.ExtendedKeyUsage(_PURPOSES),
        x509.SubjectKeyIdentifier(_key_id(subject)),
        x509.AuthorityKeyIdentifier(_key_id(issuer), None, None),
        x509.AuthorityInformationAccess(access),
        x509.CRLDistributionPoints([revocations]),
        x509.CertificatePolicies([x509.PolicyInformation(_DOMAIN_VALIDATED, None)]),
    )
    return tuple(map(extension, values))


def _chain(name: str, leaf_size: int, sites: int, *intermediate_sizes: int) -> Chain:
    """Each site has two names, with and without www."""
    labels = [b32encode(_key_id(str(site))).decode().lower()[:10] for site in range(sites)]
    names = tuple(f"{www}{label}.example" for label in labels for www in ("", "www."))
    issuers = [*(f"Example CA {n + 1}" for n in range(len(intermediate_sizes))), _ROOT]
    leaf = Template(_name("Example"), leaf_size, _extensions("Example", issuers[0]), names, scts=2)
    intermediates = [
        Template(_name(subject), size, _extensions(subject, issuer))
        for size, subject, issuer in zip(intermediate_sizes, issuers, issuers[1:], strict=False)
    ]
    root_id = extension(x509.SubjectKeyIdentifier(_key_id(_ROOT)))
    return Chain(name, (leaf, *intermediates, Template(_name(_ROOT), extensions=(root_id,))))


CHAINS = {
    chain.name: chain
    for chain in (
        _chain("web", 1664, 5, 1184, 1184),
        _chain("web-small", 1278, 0, 1030),
        _chain("web-large", 3241, 40, 1184, 1184),
        Chain("minimal"),
    )
}

"""The slides' "How to check the Session ID?": three pairs of layers, for either version.

Each goes under an application, whose connection is made only once the check has passed.
"""

from protocols.tcpcrypt.authentication.batch import CertificateClient, CertificateServer, Signer
from protocols.tcpcrypt.authentication.cmac import CmacClient, CmacServer
from protocols.tcpcrypt.authentication.password import PasswordClient, PasswordServer, verifier

__all__ = [
    "CertificateClient",
    "CertificateServer",
    "CmacClient",
    "CmacServer",
    "PasswordClient",
    "PasswordServer",
    "Signer",
    "verifier",
]

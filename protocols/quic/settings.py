"""What both ends of a QUIC connection are set up with."""

from collections.abc import Callable
from dataclasses import dataclass

from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.packet import QuicProtocolVersion
from aioquic.tls import CipherSuite, Group

from protocols.crypto.signatures import EcdsaP256
from protocols.runtime import MS, SECOND
from protocols.tls import SUITES, Suite

VERSION = QuicProtocolVersion.VERSION_1
CIPHER = CipherSuite.TLS_AES_128_GCM_SHA256
ID_SIZE = 8
LEAST_DATAGRAM = 1200  # RFC 9000 §14
CONTROLLERS = ("reno", "cubic")

_MOST_DATAGRAM = 16_383  # aioquic writes lengths in two bytes, of which 14 bits count
_GROUPS = (Group.SECP256R1, Group.X25519, Group.X25519MLKEM768)


def speaks(suite: Suite) -> bool:
    return suite.exchange.code in _GROUPS and isinstance(suite.signature, EcdsaP256)


@dataclass(frozen=True)
class Settings:
    suite: Suite = SUITES["p256"]
    controller: str = "cubic"
    """One of `CONTROLLERS`. They are aioquic's own."""
    initial_window: int = 10
    pacing: bool = True
    initial_rtt: int = 333 * MS  # RFC 9002 §6.2.2
    idle_timeout: int = 60 * SECOND
    keep_alive: int | None = None
    """A client that has heard nothing for so long sends a PING (RFC 9000 §10.1.2)."""
    datagram_size: int = _MOST_DATAGRAM
    """The most UDP payload to send, if the MTU allows it. An Initial is padded to as much."""
    resume: bool = False
    """Whether tickets and address tokens are issued and used."""
    key_log: Callable[[str], None] | None = None

    def for_aioquic(self, is_client: bool, max_payload: int) -> QuicConfiguration:
        return QuicConfiguration(
            is_client=is_client,
            alpn_protocols=["firstflight"],
            cipher_suites=[CIPHER],
            supported_versions=[VERSION],
            connection_id_length=ID_SIZE,
            congestion_control_algorithm=self.controller,
            initial_rtt=self.initial_rtt / SECOND,
            idle_timeout=self.idle_timeout / SECOND,
            max_datagram_size=min(self.datagram_size, max_payload, _MOST_DATAGRAM),
        )

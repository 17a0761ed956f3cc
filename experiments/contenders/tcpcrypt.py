"""tcpcrypt's 2010 design, with a client that has made its RSA key ahead."""

from dataclasses import replace
from functools import partial

from experiments.contenders.base import Options
from experiments.contenders.tcp import PlainTcp
from protocols import tcpcrypt
from protocols.crypto import rsa
from protocols.ip import Address
from protocols.runtime import Secret
from protocols.tcp import Settings
from sim import Host, Seeds


class Tcpcrypt(PlainTcp):
    title = "tcpcrypt"
    summary = "An RSA exchange in TCP's handshake, then encrypted and MACed segments"
    layers = "protocols.tcpcrypt.layers"
    resumes = False
    suite: str | None = rsa.NAME
    port = 9169

    def __init__(self, options: Options, seeds: Seeds) -> None:
        super().__init__(options, seeds)
        self._keys: dict[Host, Secret] = {}

    def prepare(self, host: Host, server: Address) -> None:
        if host not in self._keys:
            key = rsa.generate(host, self.seeds.key(rsa.NAME, host.address.hex()))
            self._keys[host] = host.keys.put("tcpcrypt: RSA key", key)

    def server_settings(self, host: Host) -> Settings:
        return replace(self.tcp_settings, extension=tcpcrypt.Server)

    def client_settings(self, host: Host) -> Settings:
        extension = partial(tcpcrypt.Client, self._keys[host], self._fell_back)
        return replace(self.tcp_settings, extension=extension)

    def _fell_back(self) -> None:
        self.fallback, self.suite = "tcp", None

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
    suite: str | None = rsa.NAME
    port = 9169

    def __init__(self, options: Options, seeds: Seeds) -> None:
        super().__init__(options, seeds)
        self._keys: dict[Host, Secret] = {}
        self._caches: dict[Host, tcpcrypt.Cache] = {}

    def prepare(self, host: Host, server: Address) -> None:
        if host not in self._keys:
            key = rsa.generate(host, self.seeds.key(rsa.NAME, host.address.hex()))
            self._keys[host] = host.keys.put("tcpcrypt: RSA key", key)

    def preferences(self, host: Host) -> tcpcrypt.Preferences:
        if self.options.resume and host not in self._caches:
            self._caches[host] = tcpcrypt.Cache(host)
        return tcpcrypt.Preferences(self._caches.get(host))

    def server_settings(self, host: Host) -> Settings:
        extension = partial(tcpcrypt.Server, self.preferences(host))
        return replace(self.tcp_settings, extension=extension)

    def client_settings(self, host: Host) -> Settings:
        preferences = replace(self.preferences(host), on_fallback=self._fell_back)
        extension = partial(tcpcrypt.Client, self._keys[host], preferences)
        return replace(self.tcp_settings, extension=extension)

    def _fell_back(self) -> None:
        self.fallback, self.suite = "tcp", None

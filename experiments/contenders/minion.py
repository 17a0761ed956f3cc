"""Minion's two protocols, with uTCP at both ends and the workload's stream carried as datagrams."""

from experiments.contenders.tcp import PlainTcp
from experiments.contenders.tls import Tls13
from protocols import minion
from protocols.streams import StreamProtocol
from protocols.tcp import Settings
from sim import Host


class _OnUtcp(PlainTcp):
    def server_settings(self, host: Host) -> Settings:
        return minion.unordered(self.tcp_settings)

    client_settings = server_settings


class Ucobs(_OnUtcp):
    title = "Minion uCOBS"
    summary = "Unordered datagrams in a TCP stream, without encryption"
    layers = "protocols.minion.layers"
    port = 9254

    def server_side(self, host: Host, application: StreamProtocol) -> StreamProtocol:
        return minion.Ucobs(host, minion.OrderedStream(host, application))

    client_side = server_side


class Utls(Tls13, _OnUtcp):
    title = "Minion uTLS"
    summary = "Unordered datagrams in an unchanged TLS 1.3 stream"

    def server_side(self, host: Host, application: StreamProtocol) -> StreamProtocol:
        engine = self.server_engine(host)
        return minion.Utls(host, engine, minion.OrderedStream(host, application))

    def client_side(self, host: Host, application: StreamProtocol) -> StreamProtocol:
        engine = self.client_engine(host)
        return minion.Utls(host, engine, minion.OrderedStream(host, application))

"""TurboTLS, with a client that already knows that the server speaks it."""

from functools import partial

from experiments.contenders.tls import Tls13
from experiments.workloads.request import Service
from protocols import turbotls
from protocols.ip import Address
from protocols.streams import StreamProtocol
from sim import Host


class TurboTls(Tls13):
    title = "TurboTLS"
    summary = "TLS 1.3's first flights on UDP while TCP connects"
    layers = "protocols.turbotls.layers"
    port = 4433

    def listen(self, host: Host, service: Service) -> None:
        def accept() -> StreamProtocol:
            return self.server_side(host, service.accept())

        turbotls.Server(host.tcp, host.udp, self.port, accept, self.tcp_settings)

    def connect(self, host: Host, server: Address, application: StreamProtocol) -> None:
        options = turbotls.ClientOptions(
            self.client_config.suite.usual_flight,
            tcp=self.tcp_settings,
            on_fallback=self._fell_back,
        )
        secure = partial(self.client_side, host)
        turbotls.connect(host.tcp, host.udp, (server, self.port), application, secure, options)

    def _fell_back(self) -> None:
        self.fallback = "tls13"

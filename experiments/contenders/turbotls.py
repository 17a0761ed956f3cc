"""TurboTLS, with a client that knows that the server speaks it, or learns so from DNS."""

from functools import partial

from experiments.contenders.base import SERVER_NAME, TTL
from experiments.contenders.tls import Tls13
from experiments.workloads.request import Service
from protocols import turbotls
from protocols.ip import Address
from protocols.streams import StreamProtocol
from protocols.tls import TlsStream
from sim import Host


class TurboTls(Tls13):
    title = "TurboTLS"
    summary = "TLS 1.3's first flights on UDP while TCP connects"
    layers = "protocols.turbotls.layers"
    port = 4433

    def listen(self, host: Host, service: Service) -> None:
        def accept() -> TlsStream:
            return TlsStream(host, self.server_engine(host), service.accept())

        turbotls.Server(host.tcp, host.udp, self.port, accept, self.tcp_settings)

    def connect(self, host: Host, server: Address, application: StreamProtocol) -> None:
        options = turbotls.ClientOptions(
            self.client_config.suite.usual_flight,
            tcp=self.tcp_settings,
            on_fallback=self._fell_back,
        )
        secure = partial(self.client_side, host)
        turbotls.connect(host.tcp, host.udp, (server, self.port), application, secure, options)

    def serve_name(self, resolver: Host, server: Host) -> None:
        super().serve_name(resolver, server)
        self.names.publish(SERVER_NAME, TTL, turbotls.advertisement())

    def connect_by_name(self, host: Host, resolver: Address, application: StreamProtocol) -> None:
        def on_found(server: Address, advertised: bool) -> None:
            if advertised:
                self.connect(host, server, application)
            else:
                self._fell_back()
                Tls13.connect(self, host, server, application)

        turbotls.discover(host.udp, resolver, SERVER_NAME, on_found, application.connection_lost)

    def _fell_back(self) -> None:
        self.fallback = "tls13"

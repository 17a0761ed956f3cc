"""TLS 1.3 on TCP. The protocols that carry TLS some other way build on this."""

from experiments.contenders.base import SERVER_NAME, Options
from experiments.contenders.tcp import FastOpen, PlainTcp
from experiments.workloads.request import Service
from protocols.crypto.certificates import issue
from protocols.streams import StreamProtocol
from protocols.tls import SUITES, Client, ClientConfig, Server, ServerConfig, TlsStream
from sim import Host, Seeds


class Tls13(PlainTcp):
    title = "TLS 1.3"
    summary = "A full handshake on TCP (RFC 8446)"
    layers = "protocols.tls.layers"
    resumes = False
    authenticated = True
    port = 443

    def __init__(self, options: Options, seeds: Seeds) -> None:
        super().__init__(options, seeds)
        suite = SUITES[options.suite]
        self.suite, self.post_quantum = suite.name, suite.post_quantum
        seed = seeds.key(suite.signature.name, SERVER_NAME)
        self._identity = issue(SERVER_NAME, suite.signature, seed, options.issuers)
        self.client_config = ClientConfig(
            suite, SERVER_NAME, self._identity.root, self.key_log.append
        )
        self.server_config: ServerConfig

    def serve(self, host: Host, service: Service) -> None:
        key = host.keys.put("tls: signing key", self._identity.secret)
        self.server_config = ServerConfig(self.client_config.suite, self._identity.chain, key)
        self.listen(host, service)

    def listen(self, host: Host, service: Service) -> None:
        super().serve(host, service)

    def server_side(self, host: Host, application: StreamProtocol) -> StreamProtocol:
        return TlsStream(host, Server(host, self.server_config), application)

    def client_side(self, host: Host, application: StreamProtocol) -> StreamProtocol:
        return TlsStream(host, Client(host, self.client_config), application)


class Tls13FastOpen(Tls13, FastOpen):
    title = "TLS 1.3, Fast Open"
    summary = "The ClientHello rides on the SYN, once the client has a cookie; no session ticket"
    resumes = True

    def _on_refusal(self) -> None:
        self.fallback = "tls13"

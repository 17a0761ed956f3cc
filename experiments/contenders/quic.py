"""QUIC, by aioquic. Each application gets a connection of its own, with one stream."""

from experiments.contenders.base import SERVER_NAME, Contender, Options, Unsupported, chosen_suite
from experiments.contenders.knobs import or_off, quantity, switch
from experiments.contenders.tls import Tls
from experiments.harness.units import DURATION, SIZE
from experiments.workloads.request import Service
from protocols import quic
from protocols.crypto.certificates import issue
from protocols.ip import Address
from protocols.streams import StreamProtocol
from protocols.tls import SUITES
from sim import Host, Seeds


class Quic(Contender):
    title = "QUIC"
    summary = "Streams on UDP after one round trip, or none with a ticket (RFC 9000, by aioquic)"
    layers = "protocols.quic.layers"
    authenticated = True
    takes_suite = True
    port = 443
    controllers = quic.CONTROLLERS
    repeats_bytes = False
    knobs = {
        "issuers": Tls.knobs["issuers"],
        "retry": switch,
        "pacing": switch,
        "initial_rtt": quantity(DURATION, "1ms", "10s"),
        "keep_alive": or_off(quantity(DURATION, "10ms", "60s")),
        "datagram_size": quantity(SIZE, "1200B", "16kB"),
    }
    issuers = Options.issuers
    retry = False
    pacing = quic.Settings.pacing
    initial_rtt = quic.Settings.initial_rtt
    keep_alive = quic.Settings.keep_alive
    datagram_size = quic.Settings.datagram_size

    def __init__(self, options: Options, seeds: Seeds) -> None:
        self.issuers = options.issuers
        super().__init__(options, seeds)
        suite = chosen_suite(options)
        if not quic.speaks(suite):
            suite = SUITES["hybrid" if suite.post_quantum else "p256"]
        self._suite, self.suite, self.post_quantum = suite, suite.name, suite.post_quantum
        seed = seeds.key(suite.signature.name, SERVER_NAME)
        self._identity = issue(SERVER_NAME, suite.signature, seed, self.issuers)
        self._clients: dict[Host, quic.Client] = {}

    @property
    def settings(self) -> quic.Settings:
        return quic.Settings(
            self._suite, self.cc, self.policy.initial_window, self.pacing, self.initial_rtt,
            keep_alive=self.keep_alive, datagram_size=self.datagram_size,
            resume=self.options.resume, key_log=self.key_log.append,
        )  # fmt: skip

    def serve(self, host: Host, service: Service) -> None:
        if self.cc not in self.controllers:
            raise Unsupported(f"aioquic has no {self.cc.upper()}")
        if host.udp.max_payload < quic.LEAST_DATAGRAM:
            raise Unsupported(
                f"QUIC needs {quic.LEAST_DATAGRAM} bytes of UDP payload, "
                f"and the MTU leaves {host.udp.max_payload}"
            )
        quic.Server(host.udp, self.port, self._identity, service.accept, self.settings, self.retry)

    def connect(self, host: Host, server: Address, application: StreamProtocol) -> None:
        self.open(host, server, application)

    def open(
        self, host: Host, server: Address, application: StreamProtocol
    ) -> quic.ClientConnection:
        """As `connect`, for a caller that will open more streams."""
        if host not in self._clients:
            self._clients[host] = quic.Client(host.udp, self._identity.root, self.settings)
        return self._clients[host].connect((server, self.port), SERVER_NAME, application)

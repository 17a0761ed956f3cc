"""MinimaLT, with a client that already holds the server's service record."""

from experiments.contenders.base import SERVER_NAME, Contender, Options, Unsupported
from experiments.workloads.request import Service
from protocols import minimalt
from protocols.crypto.certificates import issue
from protocols.ip import Address
from protocols.minimalt.record import SCHEME
from protocols.minimalt.wire import FIRST_PACKET
from protocols.streams import StreamProtocol
from sim import Host, Seeds

_SERVICE = b"request"


class MinimaLT(Contender):
    title = "MinimaLT"
    summary = "A tunnel on UDP, with the request in its first packet"
    layers = "protocols.minimalt.layers"
    resumes = True
    suite = "x25519-ed25519"
    authenticated = True
    port = 4434

    def __init__(self, options: Options, seeds: Seeds) -> None:
        super().__init__(options, seeds)
        seed = seeds.key(SCHEME.name, SERVER_NAME)
        self._identity = issue(SERVER_NAME, SCHEME, seed, options.issuers)
        self._clients: dict[Host, minimalt.Client] = {}
        self._record = b""

    def serve(self, host: Host, service: Service) -> None:
        if host.udp.max_payload < FIRST_PACKET:
            raise Unsupported(
                f"the first packet needs {FIRST_PACKET} bytes of UDP payload, "
                f"and the MTU leaves {host.udp.max_payload}"
            )
        services = {_SERVICE: service.accept}
        minimalt.Server(host.udp, self.port, self._identity, services, self._publish, self.policy)

    def prepare(self, host: Host, server: Address) -> None:
        self._client(host).learn(SERVER_NAME, self._record)

    def connect(self, host: Host, server: Address, application: StreamProtocol) -> None:
        self._client(host).connect(SERVER_NAME, _SERVICE, application)

    def _publish(self, record: bytes) -> None:
        self._record = record

    def _client(self, host: Host) -> minimalt.Client:
        if host not in self._clients:
            self._clients[host] = minimalt.Client(host.udp, self._identity.root, self.policy)
        return self._clients[host]

"""McTiny, with a client that already has the server's long-term key."""

from experiments.contenders.base import SERVER_NAME, Contender, Options, Unsupported
from experiments.workloads.request import Service
from protocols import mctiny
from protocols.ip import Address
from protocols.mctiny.wire import MAX_PACKET, MAX_REQUEST
from protocols.streams import StreamProtocol
from sim import Host, Seeds

_KEM = "mceliece6960119"


class McTiny(Contender):
    title = "McTiny"
    summary = "A one-time McEliece key of 1 MB, sent to a server that keeps nothing"
    layers = "protocols.mctiny.layers"
    default_policy = mctiny.POLICY
    suite = _KEM
    authenticated = True
    post_quantum = True
    port = 6960

    def __init__(self, options: Options, seeds: Seeds) -> None:
        super().__init__(options, seeds)
        self._identity: mctiny.Identity
        self._made_ahead: dict[Host, mctiny.OneTimeKey] = {}

    def serve(self, host: Host, service: Service) -> None:
        if len(service.request) > MAX_REQUEST:
            raise Unsupported(f"a McTiny request fits one query: at most {MAX_REQUEST:,} bytes")
        if (shortfall := MAX_PACKET - host.udp.max_payload) > 0:
            raise Unsupported(
                f"the MTU is {shortfall:,} B too small for McTiny's {MAX_PACKET:,}-byte queries"
            )
        self._identity, secret_key = mctiny.make_identity(host, self.seeds.key(_KEM, SERVER_NAME))
        cookies = mctiny.CookieKeys(host)
        mctiny.Rotation(host, cookies)
        secret_keys = {self._identity.key_hash: secret_key}
        server = mctiny.Server(host, secret_keys, cookies, service.respond)
        mctiny.Listener(host.udp, self.port, server)

    def prepare(self, host: Host, server: Address) -> None:
        if host not in self._made_ahead:
            # Keys are dear, so every client of every trial makes the same one.
            self._made_ahead[host] = mctiny.make_one_time_key(host, self.seeds.key(_KEM, "client"))

    def connect(self, host: Host, server: Address, application: StreamProtocol) -> None:
        self.prepare(host, server)  # a client that has no key ready pays for one now
        key = self._made_ahead.pop(host)
        mctiny.connect(host.udp, (server, self.port), self._identity, key, application, self.policy)

"""uCOBS and uTLS, with uTCP at both ends. They carry messages, a stream, or msTCP's many."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from experiments.config import Options
from experiments.contenders.tcp import PlainTcp
from experiments.contenders.tls import Tls13
from experiments.workloads import Service
from experiments.workloads.framing import Unordered
from protocols import minion
from protocols.streams import OnSend, StreamProtocol
from protocols.tcp import Settings
from sim import Host, Seeds


class _Streams(minion.MultistreamProtocol):
    """msTCP's streams, each with an application. `accept` makes those that the peer begins.

    msTCP has no end for one stream, so the connection closes when all of them have.
    """

    def __init__(self, first: StreamProtocol, accept: Callable[[], StreamProtocol]) -> None:
        self._applications = {0: first}
        self._accept = accept
        self._closed: set[int] = set()
        self._is_made = self._is_lost = False

    def open(self, application: StreamProtocol, number: int | None = None) -> None:
        number = len(self._applications) if number is None else number
        self._applications[number] = application
        if self._is_lost:
            application.connection_lost(ConnectionError("the connection has ended"))
        elif self._is_made:
            application.connection_made(_Stream(self, number))

    def close(self, number: int) -> None:
        self._closed.add(number)
        if len(self._closed) == len(self._applications):
            self.transport.close()

    def connection_made(self, transport: minion.Mstcp) -> None:
        self.transport = transport
        self._is_made = True
        for number, application in self._living():
            application.connection_made(_Stream(self, number))

    def chunk_received(self, stream: int, data: bytes, last: bool) -> None:
        if stream not in self._applications:
            self.open(self._accept(), stream)
        self._applications[stream].data_received(data)

    def eof_received(self) -> None:
        self._tell(lambda application: application.eof_received())

    def pause_writing(self) -> None:
        self._tell(lambda application: application.pause_writing())

    def resume_writing(self) -> None:
        self._tell(lambda application: application.resume_writing())

    def connection_lost(self, error: Exception | None) -> None:
        self._is_lost = True
        for application in list(self._applications.values()):
            application.connection_lost(error)

    def _tell(self, news: Callable[[StreamProtocol], None]) -> None:
        for _, application in self._living():
            news(application)

    def _living(self) -> Iterator[tuple[int, StreamProtocol]]:
        """An application that aborts its stream ends the others too."""
        return (each for each in list(self._applications.items()) if not self._is_lost)


class _Stream:
    def __init__(self, streams: _Streams, number: int) -> None:
        self._streams = streams
        self._number = number

    def write(self, data: bytes, on_send: OnSend = None) -> None:
        if data:
            self._streams.transport.send(self._number, data, on_send)

    def close(self) -> None:
        self._streams.close(self._number)

    def abort(self, error: Exception) -> None:
        self._streams.transport.abort(error)


class OnUtcp(PlainTcp):
    offers = replace(PlainTcp.offers, streams=True, unordered=True, reliable_unordered=True)

    def __init__(self, options: Options, seeds: Seeds) -> None:
        super().__init__(options, seeds)
        self.socket_options: Callable[[Settings], Settings] = minion.unordered
        self._service = Service(b"", b"")
        self._latest: dict[Host, _Streams] = {}

    def server_settings(self, host: Host) -> Settings:
        return self.socket_options(self.tcp_settings)

    client_settings = server_settings

    def serve(self, host: Host, service: Service) -> None:
        self._service = service
        super().serve(host, service)

    def open_stream(self, host: Host, application: StreamProtocol) -> None:
        self._latest[host].open(application)

    def _on_datagrams(self, host: Host, application: StreamProtocol) -> minion.DatagramProtocol:
        if isinstance(application, Unordered):
            return application.application
        if not self._service.needs.streams:
            return minion.OrderedStream(host, application)
        self._latest[host] = _Streams(application, self._service.accept)
        return minion.Mstcp(host, self._latest[host])


class Ucobs(OnUtcp):
    title = "Minion uCOBS"
    summary = "Unordered datagrams in a TCP stream, without encryption"
    layers = "protocols.minion.layers"
    port = 9254

    def server_side(self, host: Host, application: StreamProtocol) -> StreamProtocol:
        return minion.Ucobs(host, self._on_datagrams(host, application))

    client_side = server_side


class Utls(Tls13, OnUtcp):
    title = "Minion uTLS"
    summary = "Unordered datagrams in an unchanged TLS 1.3 stream"
    offers = replace(OnUtcp.offers, message=16_000)
    predict = True

    def server_side(self, host: Host, application: StreamProtocol) -> StreamProtocol:
        datagrams = self._on_datagrams(host, application)
        return minion.Utls(host, self.server_engine(host), datagrams, predict=self.predict)

    def client_side(self, host: Host, application: StreamProtocol) -> StreamProtocol:
        datagrams = self._on_datagrams(host, application)
        return minion.Utls(host, self.client_engine(host), datagrams, predict=self.predict)

"""What the application sees: its own bytes, with INIT1 and INIT2 taken out."""

from collections.abc import Callable

from protocols.streams import Layer, StreamProtocol, Transport


class Stream(Layer):
    """The application's connection is made once it is known whether there is encryption."""

    def __init__(self, application: StreamProtocol, on_lost: Callable[[], None]) -> None:
        super().__init__(application)
        self.session_id: bytes | None = None
        """Equal at both ends unless there is a man in the middle. None means plain TCP."""
        self._on_lost = on_lost
        self._hidden = 0
        self._settled = self._made = False

    def settle(self, session_id: bytes | None, hidden: int = 0) -> None:
        """The negotiation is over, and the peer's first `hidden` bytes were part of it."""
        self.session_id, self._hidden, self._settled = session_id, hidden, True

    def connection_made(self, transport: Transport) -> None:
        self.transport = transport
        self._announce()

    def data_received(self, data: bytes) -> None:
        if self._hidden:
            data, self._hidden = data[self._hidden :], max(self._hidden - len(data), 0)
            self._announce()
        if data:
            self.application.data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._on_lost()
        super().connection_lost(error)

    def _announce(self) -> None:
        if self._settled and not self._made:
            self._made = True
            self.application.connection_made(self)

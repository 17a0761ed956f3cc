"""Reading and writing big-endian fields. Whatever does not parse raises `BadPacket`."""

from collections.abc import Iterable


class BadPacket(Exception):
    """Raise this anywhere on a packet's way up: the IP stack drops and counts the packet.

    The message is the counter's name, so it holds nothing that varies by packet.
    """


class Reader:
    """A cursor over one message, which `name` stands for in errors."""

    def __init__(self, data: bytes, name: str) -> None:
        self._data = data
        self._name = name
        self._position = 0

    def __len__(self) -> int:
        return len(self._data) - self._position

    def take(self, size: int) -> bytes:
        start, end = self._position, self._position + size
        if not start <= end <= len(self._data):
            raise BadPacket(f"{self._name}: truncated")
        self._position = end
        return self._data[start:end]

    def uint(self, size: int) -> int:
        return int.from_bytes(self.take(size))

    def vector(self, prefix: int) -> bytes:
        """Bytes that follow their length, which takes `prefix` bytes."""
        return self.take(int.from_bytes(self.take(prefix)))

    def vectors(self, prefix: int) -> tuple[bytes, ...]:
        """All that is left, as one vector after another."""
        found = []
        while self:
            found.append(self.vector(prefix))
        return tuple(found)

    def nested(self, prefix: int) -> "Reader":
        return Reader(self.vector(prefix), self._name)

    def rest(self) -> bytes:
        return self.take(len(self))

    def end(self) -> None:
        if self:
            raise BadPacket(f"{self._name}: trailing bytes")


def vector(prefix: int, data: bytes) -> bytes:
    """The inverse of `Reader.vector`."""
    return len(data).to_bytes(prefix) + data


def vectors(prefix: int, items: Iterable[bytes]) -> bytes:
    return b"".join(vector(prefix, item) for item in items)


def split(data: bytes, size: int) -> list[bytes]:
    """Pieces of `size` bytes; the last may be shorter."""
    return [data[start : start + size] for start in range(0, len(data), size)]


def xor(left: bytes, right: bytes) -> bytes:
    return (int.from_bytes(left) ^ int.from_bytes(right)).to_bytes(len(left))

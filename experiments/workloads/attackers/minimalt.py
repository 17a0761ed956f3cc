"""MinimaLT first packets that hold only noise (§7.6): the server learns so by a key exchange."""

from dataclasses import replace
from random import Random

from experiments.workloads.attackers.floods import spoofed_address
from protocols.ip import Endpoint
from protocols.ip import wire as ip
from protocols.minimalt.puzzle import Puzzle
from protocols.minimalt.wire import FIRST_PACKET, KEY_SIZE, TID_MASK, Packet
from sim import Host


def _noise(random: Random, key: bytes = b"", solution: bytes = b"") -> Packet:
    header = Packet(random.getrandbits(64) & TID_MASK, 1, b"", key or random.randbytes(KEY_SIZE))
    return replace(
        header, puzzle=solution, box=bytes(FIRST_PACKET - len(header.encode() + solution))
    )


def spoofed_noise(random: Random, target: Endpoint) -> bytes:
    address, port = target
    datagram = ip.Datagram(49152, port, _noise(random).encode()).encode()
    return ip.Packet(spoofed_address(random, address), address, ip.UDP, datagram).encode()


class Solver:
    """It needs no key exchange of its own, so one made-up public key serves every request."""

    def __init__(self, host: Host, random: Random, target: Endpoint) -> None:
        self.host, self._random, self._target = host, random, target
        self._socket, self._key = host.udp.bind(self), random.randbytes(KEY_SIZE)

    def request(self, solution: bytes = b"") -> None:
        self._socket.sendto(_noise(self._random, self._key, solution).encode(), self._target)

    def datagram_received(self, data: bytes, sender: Endpoint) -> None:
        puzzle = Puzzle.from_packet(Packet.decode(data))
        self.request(puzzle.solution(puzzle.solve(self.host) or b""))

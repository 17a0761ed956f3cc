"""The simulator's implementation of `protocols.runtime.Runtime`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from protocols.defences import ConnectionTable, Defences
from protocols.runtime import KeyStore, Ledger, Log, T
from sim.cpu import Cpu, CpuTimer


@dataclass(frozen=True)
class Capacity:
    cores: int | None = None
    """None is one for a client, and the profile's number for a server."""
    memory: int = 4 << 30
    """The ledger's limit, in bytes."""
    receive_queue: int = 1000
    """How many packets may wait for each core; Linux's netdev_max_backlog."""
    size_scale: float = 1.0
    """A factor on every size in the profile."""
    defences: Defences = Defences()


class SimulatedRuntime:
    def __init__(self, cpu: Cpu, random: Random, capacity: Capacity = Capacity()) -> None:
        self.cpu = cpu
        self.clock = cpu.clock
        self.keys = KeyStore()
        self.memory = Ledger(capacity.memory, cpu.profile.sizes.times(capacity.size_scale))
        self.counters: Counter[str] = Counter()
        self.log: Log | None = None
        self.charge = cpu.charge
        self._random = random
        self._capacity = capacity
        self._connections: ConnectionTable | None = None

    @property  # `cached_property` would slow down every other attribute, in Python 3.11
    def connections(self) -> ConnectionTable:
        if not self._connections:
            self._connections = ConnectionTable(self, self._capacity.defences)
        return self._connections

    @property
    def now(self) -> int:
        now = self.clock.now
        free_at = self.cpu.current.free_at
        return now if now > free_at else free_at

    def random(self, size: int) -> bytes:
        return self._random.randbytes(size)

    def timer(self, callback: Callable[[], None]) -> CpuTimer:
        return CpuTimer(self.cpu, callback)

    def offload(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        self.cpu.offload(work, done)

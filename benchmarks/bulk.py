"""One CUBIC transfer, beside ns.py and ns-3, and at ten times the size and the window.

It is 20 MB over 100 Mbit/s and 20 ms. Ours has real bytes and checksums, SACK and RACK; ns.py has
no handshake, bytes or SACK; ns-3 has checksums, and zeros for payload. `bulk_floor` is ours with no
TCP. Runs are interleaved and timed in CPU seconds, and the least of each counts.
ns-3 takes part if Debian's libns3-dev and g++ are installed.
"""

import json
import subprocess
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path as FilePath
from shutil import which
from tempfile import TemporaryDirectory

from benchmarks import bulk_floor, bulk_nspy
from benchmarks.timing import race
from experiments.workloads.flows import BulkSource, Counting
from netmodels.loss import RandomLoss
from netmodels.path import Path
from protocols.runtime import MS, SECOND
from sim import Network, Profile

SIZE = 20_000_000
RATE = 100_000_000
RTT = 20 * MS
ROUNDS = 7
_NS3_LIBRARIES = (
    "core",
    "network",
    "internet",
    "point-to-point",
    "applications",
    "traffic-control",
)


def build(rate: int, loss: float) -> Network:
    """With a queue of one bandwidth-delay product, and loss toward the receiver."""
    path = Path.symmetric(RTT, rate, queue=rate * RTT // (8 * 1500 * SECOND))
    return Network(path.with_faults(down=(RandomLoss(loss),) * (loss > 0)), Profile.named("free"))


def floor(loss: float) -> float:
    return bulk_floor.transfer(build(RATE, loss), SIZE)


def transfer(size: int = SIZE, rate: int = RATE, loss: float = 0) -> float:
    network = build(rate, loss)
    server = network.add_server()
    client = network.add_client()
    done = network.clock.event()
    server.tcp.listen(1, lambda: BulkSource(size))
    client.tcp.connect((server.address, 1), Counting(size, done.succeed))
    start = time.process_time()
    network.clock.run(done)
    return time.process_time() - start


def peak_memory(size: int, rate: int) -> int:
    tracemalloc.start()
    transfer(size, rate)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def build_ns3(folder: FilePath) -> FilePath | None:
    if not (which("g++") and FilePath("/usr/include/ns3").is_dir()):
        return None
    source = FilePath(__file__).with_name("bulk_ns3.cc")
    program = folder / "bulk_ns3"
    libraries = [f"-lns3-{name}" for name in _NS3_LIBRARIES]
    subprocess.run(["g++", "-O2", "-std=c++17", source, "-o", program, *libraries], check=True)
    return program


def run_ns3(program: FilePath, loss: float) -> float:
    output = subprocess.check_output([program, f"--size={SIZE}", f"--loss={loss}", "--checksum=1"])
    return float(json.loads(output)["cpu_s"])


def main() -> None:
    with TemporaryDirectory() as folder:
        ns3 = build_ns3(FilePath(folder))
        for loss in (0, 0.01):
            runs: dict[str, Callable[[], float]] = {
                "firstflight": partial(transfer, loss=loss),
                "with no TCP": partial(floor, loss),
                "ns.py": partial(bulk_nspy.transfer, SIZE, RATE, RTT / SECOND, loss),
            }
            times = race(runs | ({"ns-3": partial(run_ns3, ns3, loss)} if ns3 else {}), ROUNDS)
            print(f"20 MB over 100 Mbit/s and 20 ms, {loss:.0%} loss")
            for name, seconds in times.items():
                print(f"  {name:12}{seconds:6.3f} s, {times['ns.py'] / seconds:.2f}× ns.py's speed")
    cases = {
        "20 MB": (SIZE, RATE),
        "200 MB": (10 * SIZE, RATE),
        "200 MB, ten times the window": (10 * SIZE, 10 * RATE),
    }
    times = race({name: partial(transfer, *case) for name, case in cases.items()}, rounds=2)
    for name, case in cases.items():
        ratio = times[name] / times["20 MB"]
        peak = peak_memory(*case) / 1e6
        print(f"{name:30}{ratio:5.1f}× the time, {peak:4.1f} MB of Python's memory at the peak")


if __name__ == "__main__":
    main()

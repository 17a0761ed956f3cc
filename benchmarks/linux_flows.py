"""Two TCP flows at one bottleneck, ours beside Linux's: `python -m benchmarks.linux_flows`.

On Linux the senders, the shaper and the queue are the kernel's, in a namespace of its own, and only
the delay is simulated. It needs root. A queue that the kernel lacks is skipped.

Two downloads share 4 Mbit/s and a queue of 50 packets, and are measured from 10 s to 40 s.
`--recorded benchmarks/linux_flows.jsonl` compares with two kernels. Its Linux 7.3 had no CoDel, and
ran on a busy machine. Debian's 6.12 ran in QEMU with `-icount shift=0,sleep=off`, so that load
could not move its clock.
"""

import argparse
import json
import platform
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import product
from multiprocessing import Process, RawValue
from pathlib import Path
from random import Random
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.tun import FAR, NEAR, Tun, turn_back
from protocols.runtime import MS, SECOND
from sim import Clock

TOLERANCE = 0.2
RATE = 4_000_000
QUEUE = 50
WARM_UP = 10
SECONDS = 30
"""Measured, after the warm-up."""
_QDISCS = {"drop-tail": "pfifo", "codel": "codel noecn", "fq-codel": "fq_codel noecn"}
_RTTS_MS = ((40, 40), (40, 120))
_SHAPED_CLASS = 0x1_0001  # 1:1
_IPV4 = 0x0800
_SO_SNDBUFFORCE = 32


@dataclass(frozen=True)
class Case:
    aqm: str
    rtts_ms: tuple[int, int]
    cc: str
    run: int

    @property
    def starts(self) -> tuple[float, float]:
        """In seconds. Runs differ in when the second flow begins."""
        return 0, round(Random(self.run).uniform(0, 2), 3)


@dataclass(frozen=True)
class Result:
    goodputs_bps: tuple[float, ...]
    queue_delay_s: float


_MEASURES: dict[str, Callable[[Result], float]] = {
    "first's share, %": lambda result: 100 * result.goodputs_bps[0] / sum(result.goodputs_bps),
    "second's share, %": lambda result: 100 * result.goodputs_bps[1] / sum(result.goodputs_bps),
    "link's goodput, %": lambda result: 100 * sum(result.goodputs_bps) / RATE,
    "queue's delay, ms": lambda result: 1000 * result.queue_delay_s,
}


def run_kernel(tun: Tun, case: Case, first_port: int) -> Result:
    clock = Clock()
    ports = (first_port, first_port + 1)
    delays = {port: rtt * MS // 2 for port, rtt in zip(ports, case.rtts_ms, strict=True)}
    into_queue = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
    into_queue.setsockopt(socket.SOL_SOCKET, socket.SO_PRIORITY, _SHAPED_CLASS)
    into_queue.setsockopt(socket.SOL_SOCKET, _SO_SNDBUFFORCE, 1 << 24)
    queued_at: dict[bytes, int] = {}
    waits: list[int] = []

    def enqueue(packet: bytes) -> None:
        # Sent anew, so that the sender's TCP Small Queues cannot see the bottleneck.
        queued_at[packet[:60]] = time.monotonic_ns()
        with suppress(OSError):  # a full queue
            into_queue.sendto(packet, (tun.NAME, _IPV4))

    def receive(packet: bytes) -> None:
        source, destination = (int.from_bytes(packet[at : at + 2]) for at in (20, 22))
        if (came := queued_at.pop(packet[:60], None)) is not None:
            if clock.now >= WARM_UP * SECOND:
                waits.append(time.monotonic_ns() - came)
            clock.call_at(clock.now + len(packet) * 8 * SECOND // RATE, tun.write, packet)
        elif source in delays:
            clock.call_at(clock.now + delays[source], enqueue, turn_back(packet))
        elif destination in delays:
            clock.call_at(clock.now + delays[destination], tun.write, turn_back(packet))

    received = [RawValue("q") for _ in ports]
    ends = [Process(target=_send, args=(port, case.cc)) for port in ports]
    ends += [
        Process(target=_receive, args=a) for a in zip(ports, case.starts, received, strict=True)
    ]
    before: list[int] = []
    clock.call_at(WARM_UP * SECOND, lambda _: before.extend(n.value for n in received), None)
    for end in ends:
        end.daemon = True
        end.start()
    tun.pump(clock, receive, lambda: False, WARM_UP + SECONDS)
    goodputs = [(n.value - b) * 8 / SECONDS for n, b in zip(received, before, strict=True)]
    for end in ends:
        end.kill()
    return Result(tuple(goodputs), mean(waits) / SECOND)


def _send(port: int, cc: str) -> None:
    listener = socket.create_server((NEAR, port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, cc.encode())
    connection = listener.accept()[0]
    while True:
        connection.sendall(bytes(1 << 20))


def _receive(port: int, start: float, received: Any) -> None:
    time.sleep(start + 0.05)
    connection = socket.create_connection((FAR, port))
    while data := connection.recv(1 << 20):
        received.value += len(data)


def _shape(aqm: str) -> bool:
    """Whether the kernel could. HTB takes a packet as it starts to leave, and TBF one sooner."""
    device = f"dev {Tun.NAME}"
    subprocess.run(f"tc qdisc delete {device} root".split(), capture_output=True)
    commands = (
        f"tc qdisc add {device} root handle 1: htb",
        f"tc class add {device} classid 1:1 htb rate {RATE}bit burst 100 cburst 100",
        f"tc qdisc add {device} parent 1:1 {_QDISCS[aqm]} limit {QUEUE}",
    )
    return not any(subprocess.run(c.split(), capture_output=True).returncode for c in commands)


def record(cases: Iterable[Case]) -> None:
    """Print a line of JSON for each case, with no result where the kernel lacks the queue."""
    tun = Tun(f"{NEAR}/24")
    Path("/proc/sys/net/ipv4/tcp_no_metrics_save").write_text("1")
    for number, case in enumerate(cases):
        result = asdict(run_kernel(tun, case, 5001 + 2 * number)) if _shape(case.aqm) else None
        line = {"kernel": platform.release(), "case": asdict(case), "result": result}
        print(json.dumps(line), flush=True)


def run_ours(case: Case) -> Result:
    import experiments  # not above, so that a slow virtual machine can record

    first, second = case.rtts_ms
    scenario = f"""
        protocols = "tcp"
        cpu = "free"
        seed = {case.run}
        [path]
        rtt = "{first}ms"
        rate-down = "{RATE}bit"
        rate-up = "10Gbit"
        queue = {QUEUE}
        aqm = "{case.aqm}"
        [[flows]]
        cc = "{case.cc}"
        [[flows]]
        cc = "{case.cc}"
        rtt = "{second - first}ms"
        start = "{case.starts[1]}s"
        [workload]  # it only marks the time to measure
        kind = "messages"
        size = "4B"
        count = 2
        start = "{WARM_UP}s"
        interval = "{SECONDS}s"
    """
    with TemporaryDirectory() as folder:
        (file := Path(folder, "flows.toml")).write_text(scenario)
        row = experiments.run(file, out=Path(folder, "run"), jobs=1).table.iloc[0]
    return Result(tuple(json.loads(row["flow_goodput_bps"])), row["queue_delay_s"])


def compare(lines: Iterable[str]) -> None:
    """Print the mean of the runs, with the least and the most."""
    groups: dict[str, list[tuple[Result, Result] | None]] = {}
    for line in map(json.loads, lines):
        case = Case(**line["case"])
        name = f"Linux {line['kernel']}, {case.aqm}, {case.cc}, {case.rtts_ms} ms"
        pair = line["result"] and (run_ours(case), Result(**line["result"]))
        groups.setdefault(name, []).append(pair)
    for name, runs in groups.items():
        if not (pairs := list(filter(None, runs))):
            print(f"{name}: skipped, since the kernel lacks this qdisc or HTB")
            continue
        print(f"{name}, {len(pairs)} runs")
        for measure, read in _MEASURES.items():
            ours, linux = ([read(result) for result in side] for side in zip(*pairs, strict=True))
            error = mean(ours) / mean(linux) - 1
            verdict = "ok" if abs(error) <= TOLERANCE else "MISS"
            print(f"  {verdict:4} {measure:17} {error:+6.1%}: {_show(ours)}, Linux {_show(linux)}")


def _show(values: list[float]) -> str:
    return f"{mean(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--cc", default="cubic")
    parser.add_argument("--record", action="store_true", help="only print the kernel's results")
    parser.add_argument("--recorded", type=Path, help="compare with a file of those instead")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    inside = ["unshare", "--net", sys.executable, "-m", __spec__.name, "--inside", *sys.argv[1:]]
    if arguments.inside:
        every = product(range(arguments.runs), _QDISCS, _RTTS_MS)
        record(Case(aqm, rtts, arguments.cc, run) for run, aqm, rtts in every)
    elif arguments.record:
        subprocess.run(inside, check=True)
    elif arguments.recorded:
        compare(arguments.recorded.read_text().splitlines())
    else:
        compare(subprocess.check_output(inside, text=True).splitlines())


if __name__ == "__main__":
    main()

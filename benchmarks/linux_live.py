"""Our TCP beside the running kernel's, on cases drawn at random: `python -m benchmarks.linux_live`.

The recorded cases of the `linux-tcp` experiment could be fitted; these cannot. It needs root and a
quiet machine. The kernel talks to itself, in a namespace of its own, across a simulated link.

A case draws a path, a size, a controller, drops, lost SYN-ACKs, cookies and no SACK. It is timed
three times on the kernel, and once in the simulator. The link must wake on time, so the manual's
figures are from a run at real-time priority.

Of cases 300 to 399, five without a lost SYN-ACK are near no run. In four a full queue drops other
packets, and without SACK each one more or less is a round trip. In the fifth Linux waits for a
timeout after a tail loss probe, probably because RACK ignores an ACK that came faster than the
least round trip. Other cases can miss where a fraction of a millisecond ends slow start a round
earlier or later.
"""

import argparse
import json
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from math import ceil
from multiprocessing import Process, SimpleQueue
from pathlib import Path as FilePath
from random import Random
from statistics import median
from threading import Thread

import experiments
from benchmarks.tun import FAR, NEAR, Tun, turn_back
from netmodels.loss import AnyOf, ScriptedLoss
from netmodels.path import Path
from protocols.runtime import MS
from sim import Network, Profile

_PORT = 5001
_BUFFERS = "4096 16777216 33554432"
_FAST_OPEN_WITHOUT_COOKIES = 0x607  # so that a first connection is timed as a resumed one
_TCP_FASTOPEN_CONNECT = 30
_TIMERS = ("TCPTimeouts", "TCPLossProbes")


@dataclass(frozen=True)
class Case:
    cc: str
    rtt_ms: int
    rate_mbit: int
    queue: int
    size: int
    drops: tuple[int, ...] = ()
    """Which of the server's segments with new data are lost, counted from 1."""
    lost_syn_acks: int = 0
    sack: bool = True
    cookie: bool = False
    fast_open: bool = False

    @property
    def path(self) -> Path:
        data = ScriptedLoss(frozenset(self.drops), data_only=True)
        syn_acks = ScriptedLoss(frozenset(range(1, self.lost_syn_acks + 1)))
        path = Path.symmetric(self.rtt_ms * MS, self.rate_mbit * 10**6, self.queue)
        return path.with_faults(down=(AnyOf((data, syn_acks)),))

    @property
    def sysctls(self) -> dict[str, object]:
        return {
            "tcp_rmem": _BUFFERS,
            "tcp_wmem": _BUFFERS,
            "tcp_sack": int(self.sack),
            "tcp_syncookies": 2 if self.cookie else 1,  # 2 is always
            "tcp_fastopen": _FAST_OPEN_WITHOUT_COOKIES,
        }


def draw(number: int) -> Case:
    random = Random(number)
    size = random.choice([3_000, 20_000, 45_000, 150_000, 400_000, 700_000, 2_000_000])
    packets = ceil(size / 1448)
    first = random.randint(1, packets)
    drops = random.choice(
        [[], [], [first], [first, first + 1], [first, random.randint(1, packets)], [packets]]
    )
    case = Case(
        rtt_ms=random.choice([10, 30, 50, 80, 150]),
        rate_mbit=random.choice([2, 4, 8, 15, 30, 50][2 * (size > 10**6) :]),
        queue=random.choice([15, 30, 60, 120, 400]),
        cc=random.choice(["reno", "cubic", "cubic", "bbr"]),
        size=size,
        drops=tuple(drops),
    )
    return replace(
        case,
        lost_syn_acks=random.choice([0, 0, 0, 0, 0, 0, 1, 2]),
        sack=random.random() >= 1 / 3,
        cookie=random.random() < 1 / 5,
    )


def time_ours(case: Case) -> float:
    table = experiments.compare(
        "tfo" if case.fast_open else "tcp",
        state="resumed" if case.fast_open else "known",
        cc=case.cc,
        rtt=f"{case.rtt_ms}ms",
        rate=f"{case.rate_mbit}Mbit",
        queue=case.queue,
        response=f"{case.size}B",
        drop=[f"down-data:{number}" for number in case.drops]
        + [f"down:{number + 1}" for number in range(case.lost_syn_acks)],
        option=[f"sack={case.sack}", *(["syn_queue=0"] if case.cookie else [])],
        cpu="free",
    )
    return float(table["complete_s"].astype(float).iloc[0])


def time_kernel(case: Case) -> tuple[float, int]:
    """The seconds that it took, and how many timeouts and probes were among them."""
    command = ["unshare", "--net", sys.executable, "-m", "benchmarks.linux_live", "--inside"]
    seconds, timers = json.loads(subprocess.check_output([*command, json.dumps(asdict(case))]))
    return seconds, timers


def judge(ours: float, linux: Sequence[float], waited: bool) -> str:
    """Whether ours is near Linux's median, or only some run. Its timers are up to 40 ms late."""

    def is_near(seconds: float) -> bool:
        return abs(ours - seconds) <= 0.05 * seconds + 0.002 + (0.04 if waited else 0)

    if is_near(median(linux)):
        return "ok"
    return "some" if any(map(is_near, linux)) else "MISS"


def _run_inside(case: Case) -> tuple[float, int]:
    tun = Tun(f"{NEAR}/24")
    for name, value in case.sysctls.items():
        FilePath("/proc/sys/net/ipv4", name).write_text(str(value))
    network = Network(case.path, Profile.named("free"))
    for side in (network.clients, network.servers):
        side.on_receive.append(lambda packet: tun.write(turn_back(packet)))

    def receive(packet: bytes) -> None:
        if packet[0] >> 4 == 4:
            to_server = int.from_bytes(packet[22:24]) == _PORT
            (network.clients if to_server else network.servers).send(packet)

    result: SimpleQueue[float] = SimpleQueue()
    Process(target=_transfer, args=(case, result), daemon=True).start()
    tun.pump(network.clock, receive, lambda: not result.empty(), seconds=120)
    counters = _kernel_counters()
    return float("nan") if result.empty() else result.get(), sum(counters[n] for n in _TIMERS)


def _kernel_counters() -> dict[str, int]:
    names, values = FilePath("/proc/net/netstat").read_text().splitlines()[:2]
    return dict(zip(names.split()[1:], map(int, values.split()[1:]), strict=True))


def _transfer(case: Case, result: "SimpleQueue[float]") -> None:
    listener = socket.create_server((NEAR, _PORT))
    client = socket.socket()
    response = bytes(case.size)
    for end in (listener, client):
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, case.cc.encode())
    client.setsockopt(socket.IPPROTO_TCP, _TCP_FASTOPEN_CONNECT, case.fast_open)

    def serve() -> None:
        with listener.accept()[0] as connection:
            connection.recv(100)
            connection.sendall(response)
            connection.recv(1)  # so that no FIN follows the response

    Thread(target=serve, daemon=True).start()
    time.sleep(0.05)
    start = time.monotonic()
    client.connect((FAR, _PORT))
    client.sendall(bytes(100))
    client.makefile("rb").read(case.size)
    result.put(time.monotonic() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first case's number")
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--inside", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inside:
        print(json.dumps(_run_inside(Case(**arguments.inside))))
        return
    errors = []
    verdicts: Counter[str] = Counter()
    for number in range(arguments.first, arguments.first + arguments.cases):
        case = draw(number)
        times, timers = zip(*(time_kernel(case) for _ in range(3)), strict=True)
        linux = median(times)
        ours = time_ours(case)
        verdict = judge(ours, times, median(timers) > 0)
        errors.append(abs(ours / linux - 1))
        verdicts[verdict] += 1
        print(
            f"{number:3} {verdict:4} ours {ours:.4f} s,",
            f"Linux {linux:.4f} s ({min(times):.4f} to {max(times):.4f}): {case}",
            flush=True,
        )
    print(
        f"{verdicts['ok']} of {len(errors)} within tolerance of Linux's median,",
        f"and {verdicts['some']} more of some run; median error {median(errors):.1%}",
    )


if __name__ == "__main__":
    main()

"""Each workload at ten times its usual size: what that costs in time and in memory.

The usual size is the default. Ten times that is ten times the response, the transfer, the number
of messages, the call, or the page's objects and bytes. The path is the default, with 1% loss so
that recovery counts too. A call's PESQ is left out. Time is CPU time, the least of runs that take
turns. Memory is tracemalloc's peak in one more run. Ratios under ten come from what every trial
pays, such as its handshake. Arguments name other protocols.
"""

import gc
import sys
import time
import tracemalloc
from functools import partial
from random import Random
from typing import Any

from benchmarks.timing import race
from experiments.config import Conditions
from experiments.testbed import Testbed
from experiments.workloads import Bulk, Messages, Page, Request, Voice, Workload
from experiments.workloads.pages import layered
from experiments.workloads.web import PageFile
from protocols.runtime import SECOND
from sim.clock import rare_collections

PROTOCOLS = ("tls13", "quic", "minimalt", "tcpcrypt", "utls", "turbotls")
CONDITIONS = Conditions.of(loss=0.01)
ROUNDS = 3


def workloads(times: int) -> dict[str, Workload[Any, Any]]:
    page = layered(Random(0), objects=40 * times, size=600_000 * times)
    return {
        "request": Request(response=14_000 * times),
        "bulk": Bulk(size=1_000_000 * times),
        "messages": Messages(count=100 * times),
        "voice": Voice(duration=10 * SECOND * times),
        "page": Page(file=PageFile("", (page,))),
    }


def seconds(protocol: str, workload: Workload[Any, Any]) -> float:
    gc.collect()
    start = time.process_time()
    with rare_collections():  # as in a trial
        outcome = Testbed(CONDITIONS).run(protocol, workload)
    assert outcome.status == "ok", outcome.reason
    return time.process_time() - start


def peak(protocol: str, workload: Workload[Any, Any]) -> int:
    tracemalloc.start()
    seconds(protocol, workload)
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return most


def main() -> None:
    sizes = {"usual": workloads(1), "tenfold": workloads(10)}
    for kind in sizes["usual"]:
        print(kind)
        for protocol in sys.argv[1:] or PROTOCOLS:
            runs = {size: partial(seconds, protocol, each[kind]) for size, each in sizes.items()}
            short, long = race(runs, ROUNDS).values()
            small, large = (peak(protocol, each[kind]) for each in sizes.values())
            print(
                f"  {protocol:9} time {long / short:4.1f}× ({long:.2f} s), "
                f"memory {large / small:4.1f}× ({large / 1e6:.1f} MB)"
            )


if __name__ == "__main__":
    main()

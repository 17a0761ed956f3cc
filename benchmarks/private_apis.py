"""What simpy's private queue and PyNaCl's private binding gain over their public interfaces.

Runs are interleaved and timed in CPU seconds, and the least of each counts.
"""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TypeVar
from unittest.mock import patch

import simpy
from nacl import bindings

from benchmarks.timing import race
from experiments import kit
from protocols.crypto import sodium
from sim.clock import rare_collections

SIZE = 5_000_000
ROUNDS = 11
T = TypeVar("T")
Variant = Callable[[], AbstractContextManager[object]]


class PublicClock(simpy.Environment):
    log = None

    def call_at(self, time: int, callback: Callable[[T], None], argument: T) -> None:
        simpy.Timeout(self, time - self.now).callbacks.append(lambda _: callback(argument))


def public_simpy() -> AbstractContextManager[object]:
    return patch("sim.network.Clock", PublicClock)


def public_nacl() -> AbstractContextManager[object]:
    return patch.multiple(
        sodium,
        seal=lambda key, nonce, text: bindings.crypto_secretbox_easy(text, nonce, key),
        unseal=lambda key, nonce, box: bindings.crypto_secretbox_open_easy(box, nonce, key),
    )


@rare_collections()
def transfer(name: str, variant: Variant) -> float:
    service = kit.Service(b"request", bytes(SIZE))
    with variant():
        network = kit.network(rtt="20ms", rate="100Mbit")
        client, server = network.add_client(), network.add_server()
        protocol = kit.protocol(name)
        protocol.serve(server, service)
        protocol.prepare(client, server.address)
        connect = partial(protocol.connect, client, server.address)
        visit = network.clock.process(kit.visit(client, connect, service, 600 * kit.SECOND))
        start = time.process_time()
        network.clock.run(visit)
        seconds = time.process_time() - start
    assert visit.value and visit.value[0].complete_s
    return seconds


def main() -> None:
    print(f"{SIZE // 10**6} MB over 100 Mbit/s and 20 ms")
    for name in ("tcp", "minimalt", "mctiny"):
        variants: dict[str, Variant] = {"ours": nullcontext, "public simpy": public_simpy}
        if name != "tcp":
            variants["public PyNaCl"] = public_nacl
        times = race({key: partial(transfer, name, each) for key, each in variants.items()}, ROUNDS)
        for key, seconds in times.items():
            print(f"  {name:10}{key:15}{seconds:5.2f} s, {seconds / times['ours']:.2f}×")


if __name__ == "__main__":
    main()

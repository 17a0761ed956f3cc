"""Our Classic McEliece key generation against pqcrypto's C: `python -m benchmarks.mceliece`.

A key takes a random number of tries, so the two are timed in turn on mean CPU time. pqcrypto takes
no seed, and its secret key shows only that of its last try, so each side draws its own.
"""

import time
from collections.abc import Callable
from secrets import token_bytes
from statistics import mean, median

from pqcrypto.kem import mceliece_6960119

from netmodels.path import Path
from protocols.crypto import mceliece
from sim import Network, Profile

KEYS = 30


def seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def main() -> None:
    host = Network(Path.symmetric(), Profile.named("free")).add_client()
    ours, theirs = [], []
    for _ in range(KEYS):
        ours.append(seconds(lambda: mceliece.generate(host, token_bytes(32))))
        theirs.append(seconds(mceliece_6960119.keygen))
    for name, times in (("firstflight", ours), ("pqcrypto", theirs)):
        print(f"{name:12} mean {mean(times):.3f} s, median {median(times):.3f} s, {KEYS} keys")
    print(f"firstflight takes {mean(ours) / mean(theirs):.2f} times as long")


if __name__ == "__main__":
    main()

"""Many hostile trials: python -m tests.conformance.soak [--trials N] [PROTOCOL...]

Each is the same every time, so `--first N --trials 1` repeats one. The exit status is 1 if any
went wrong.
"""

import sys
from argparse import ArgumentParser
from collections import Counter, defaultdict

from experiments.conformance.check import ConformanceCheck
from experiments.conformance.hostile import draw
from experiments.contenders import EVERY_NAME, choose_protocol
from sim import Seeds
from tests.conformance import ciphers, fuzzing

DEAR = {"mctiny": 8}
"""These get only every so-manyth turn."""


def hostile(protocol, seeds):
    check = ConformanceCheck(protocol, draw(protocol, seeds.stream("hostile trial")), seeds)
    return _watched(check)


def wire(protocol, seeds):
    return _watched(fuzzing.on_the_wire(protocol, seeds))


def lies(protocol, seeds):
    problems, altered = fuzzing.behind_the_mac(protocol, seeds)
    return problems, "lied to" if altered else "no plaintext altered"


def _watched(check):
    with ciphers.watching_nonces() as watch:
        problems = check.problems()
    return problems + watch.problems, check.outcome.status if check.outcome else "broke"


def main():
    kinds = {kind.__name__: kind for kind in (hostile, wire, lies)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("protocols", nargs="*", type=choose_protocol, default=EVERY_NAME)
    parser.add_argument("--kind", choices=kinds, default="hostile")
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    asked = parser.parse_args()
    turns = [name for lap in range(8) for name in asked.protocols if not lap % DEAR.get(name, 1)]
    ends, found = defaultdict(Counter), defaultdict(list)
    for trial in range(asked.first, asked.first + asked.trials):
        protocol = turns[trial % len(turns)]
        problems, end = kinds[asked.kind](protocol, Seeds(0, trial))
        ends[protocol][end] += 1
        for problem in problems:
            found[problem].append(f"{protocol} {trial}")
    for protocol, counts in [*ends.items(), ("all", sum(ends.values(), Counter()))]:
        print(f"{protocol}: " + ", ".join(f"{n} {end}" for end, n in counts.most_common()))
    for problem, trials in found.items():
        print(f"\n{len(trials)} times ({', '.join(trials[:5])}): {problem}")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())

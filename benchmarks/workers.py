"""One scenario file's sweep on one worker and on two, as whole commands, by the wall clock.

Unlike the others, this needs two idle cores. Runs are interleaved, and the least of each counts.
"""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import experiments
from benchmarks.timing import race

SCENARIO = Path(experiments.__file__).with_name("studies") / "scenarios" / "loss.toml"
ROUNDS = 3


def sweep(jobs: int, trials: int | None = None) -> float:
    """From starting Python to the last figure."""
    command = [sys.executable, "-m", "experiments", "run", str(SCENARIO), "--jobs", str(jobs)]
    command += ["--set", f"trials={trials}"] if trials else []
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([*command, "--out", folder], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start


def main() -> None:
    runs = {"one worker": partial(sweep, 1), "two workers": partial(sweep, 2)}
    times = race(runs | {"one trial a point": partial(sweep, 1, trials=1)}, ROUNDS)
    for name, seconds in times.items():
        print(f"{name:20}{seconds:6.1f} s, {times['one worker'] / seconds:.2f}× the speed")


if __name__ == "__main__":
    main()

"""A CPU profile of this machine. It counts only the CPU time of native code.

`openssl speed` times ciphers, hashes, MACs and finite-field Diffie-Hellman, for a second each, and
from its version 3.5 ML-KEM-512 and SLH-DSA. Calls into `cryptography` and libsodium time the other
public-key operations, secretbox and the parsing of a certificate. Minion's scan and COBS are priced
by C loops of the same kind: `memchr`, and a table look-up for each byte. System calls on loopback
time a packet and a TCP connection.

HQC and McEliece are not timed, and `pqcrypto` sets no price in `default`, since its builds are
portable C. `cryptography` makes an ML-KEM key in about twice the time of `openssl speed`, so
ML-KEM-512's key generation is cheap beside that of the other two.
"""

import json
import os
import platform
import re
from pathlib import Path

from experiments.calibration import kernel, libraries, openssl
from experiments.calibration.timing import Cost, Untimed
from experiments.config import InputError
from experiments.config.errors import make_folder
from experiments.runner.progress import progress
from sim.profile import FORMAT, Profile

BASE = "default"
_CPU_INFO = Path("/proc/cpuinfo")


def calibrate(out: Path) -> Path:
    make_folder("out", out.parent)
    try:
        out.touch(exist_ok=False)  # now, so that no work is lost to a bad name
    except FileExistsError:
        raise InputError(f"{out} exists already: remove it, or name another file") from None
    try:
        out.write_text(_render(_measure()), "utf-8")
    except BaseException:
        out.unlink()
        raise
    return out


def _measure() -> dict[str, Cost]:
    probes = kernel.probes() | openssl.probes() | libraries.probes()
    costs = {name: _inherit(name, "no native code to time") for name in Profile.named(BASE).costs}
    for names, probe in progress(probes.items(), "calibrate", len(probes)):
        try:
            costs |= dict.fromkeys(names, probe())
        except Untimed as why:
            costs |= {name: _inherit(name, str(why)) for name in names}
    return costs


def _inherit(name: str, reason: str) -> Cost:
    return Cost(*Profile.named(BASE).costs[name], f"inherited from {BASE}: {reason}")


def _render(costs: dict[str, Cost]) -> str:
    lines = [
        "# Written by `firstflight calibrate`. Times are in nanoseconds.",
        f"format = {FORMAT}",
        f"description = {_quote(_processor())}",
        f"extends = {_quote(BASE)}",
        f"cores = {os.cpu_count() or 1}",
        "",
        "[costs]",
    ]
    for name, (fixed, by_byte, source) in costs.items():
        slope = f", ns_per_byte = {by_byte:.3g}" if by_byte else ""
        lines.append(f'"{name}" = {{ ns = {round(fixed)}{slope}, source = {_quote(source)} }}')
    return "\n".join(lines) + "\n"


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _processor() -> str:
    model = _CPU_INFO.exists() and re.search(r"model name\s*: (.*)", _CPU_INFO.read_text("utf-8"))
    return model[1] if model else platform.machine()

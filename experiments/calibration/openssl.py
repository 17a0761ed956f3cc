"""What OpenSSL's own `speed` command can time, with no Python in the loop."""

import re
import subprocess
from functools import partial

from experiments.calibration.timing import LONG, SHORT, Cost, Probes, Untimed, line

_SYMMETRIC = {
    "aes128-gcm": "-aead -evp aes-128-gcm",
    "aes256-gcm": "-aead -evp aes-256-gcm",
    "chacha20-poly1305": "-aead -evp chacha20-poly1305",
    "aes128-cbc.encrypt": "-evp aes-128-cbc",
    "aes128-cbc.decrypt": "-decrypt -evp aes-128-cbc",
    "aes128-cmac": "-cmac aes-128-cbc",
    "aes128-ctr": "-evp aes-128-ctr",
    **{name: f"-evp {name}" for name in ("sha1", "sha256", "sha512", "shake256")},
    **{f"hmac-{name}": f"-hmac {name}" for name in ("sha1", "sha256")},
}
_NUMBER = r"([1-9][\d.]*)"


def probes() -> Probes:
    symmetric: Probes = {(name,): partial(_symmetric, how) for name, how in _SYMMETRIC.items()}
    # Making a key is one exponentiation, as is using one.
    return symmetric | {("ffdhe2048.keygen", "ffdhe2048.exchange"): _ffdh}


def _symmetric(arguments: str) -> Cost:
    short, long = (
        size / _rate(f"-bytes {size} {arguments}", rf"^\+F:.*:{_NUMBER}$") * 1e9
        for size in (SHORT, LONG)
    )
    return Cost(*line(short, long), _source(arguments))


def _ffdh() -> Cost:
    return Cost(1e9 / _rate("ffdh2048", rf"^\+F8:\d+:2048:{_NUMBER}"), 0, _source("ffdh2048"))


def _rate(arguments: str, pattern: str) -> float:
    """Bytes or operations in a second of CPU time."""
    return float(_ask(f"speed -mr -seconds 1 {arguments}", pattern))


def _source(arguments: str) -> str:
    version = _ask("version", r"^\S+ (\S+)")
    return f"openssl {version} speed {arguments}"


def _ask(arguments: str, pattern: str) -> str:
    try:
        done = subprocess.run(["openssl", *arguments.split()], capture_output=True, text=True)
    except OSError:
        raise Untimed("no openssl program") from None
    if not (found := re.search(pattern, done.stdout, re.MULTILINE)):
        raise Untimed(f"no figure from openssl {arguments}")
    return found[1]

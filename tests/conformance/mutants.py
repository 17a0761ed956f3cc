"""Breaks a copy of the code in one way at a time: python -m tests.conformance.mutants [WORD...]

The tests must notice each fault. Where a paper makes a claim about it, so must the scorecard. The
exit status is 1 if either did not. Words choose among the faults.

A claim that already differs cannot show a fault: tcpcrypt without resumption fails only the tests.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tests.support import ROOT


class Mutant(NamedTuple):
    fault: str
    module: str
    """Under protocols/."""
    old: str
    new: str
    experiment: str | None = None

    @property
    def package(self):
        return self.module.split("/")[0]


MUTANTS = [
    Mutant("IP skips its checksum", "ip/wire", "and (pseudo + _word_sum(payload)) % 0xFFFF:",
           "and False:"),
    Mutant("DNS takes any answer", "dns/client", " or not self._query.is_response(reply)", ""),
    Mutant("TCP takes any reset", "tcp/screen", "if offset == receiver.rcv_nxt and state",
           "if state"),
    Mutant("TCP takes any SYN cookie", "tcp/syncookies", "if channel.iss == cookie:",
           "channel.iss = cookie\n            if True:"),
    Mutant("Fast Open takes any cookie", "tcp/fastopen", "if not compare_digest(offered, cookie)",
           "if not offered"),
    Mutant("CUBIC backs off to 0.8", "congestion/cubic", "_BETA = 0.7", "_BETA = 0.8"),
    Mutant("TLS skips Finished", "tls/engine", "(yield Message.FINISHED), right)",
           "(yield Message.FINISHED) and right, right)"),
    Mutant("TLS skips CertificateVerify", "tls/client", "self._verify(scheme, key, signed, (",
           "(scheme, key, signed, ("),
    Mutant("TLS takes a ticket twice", "tls/server", "sessions.remove(offer.ticket)", "pass"),
    Mutant("TLS keeps its handshake secrets", "tls/engine", "self._secrets.pop().erase()",
           "self._secrets.pop()"),
    Mutant("KEMTLS's keys ignore the long-term key", "tls/kemtls/schedule",
           "    return context.export(_CONTEXT)\n", "    return _CONTEXT\n"),
    Mutant("KEMTLS's client waits to send", "tls/kemtls/client",
           "self._has_finished = self.writable = True", "pass"),
    Mutant("KEMTLS-PDK takes any fingerprint", "tls/kemtls/server",
           "if stored.fingerprint == self._fingerprint:", "if self._fingerprint:"),
    Mutant("TLS 1.2 skips the record's MAC", "tls/v12/records",
           "compare_digest(tag, self._mac(number, record, content)) and padded", "padded"),
    Mutant("QUIC takes a token from any address", "quic/tokens",
           "vector(1, address) + port.to_bytes(2) + new_id", "new_id"),
    Mutant("MinimaLT's header grows", "minimalt/wire", 'Struct("!II")', 'Struct("!IIxx")',
           "minimalt-headers"),
    Mutant("MinimaLT waits a round trip to send", "minimalt/client_tunnel",
           "return self._full_room\n        # §5.7",
           "return self._full_room * self._confirmed\n        return control[0].size  #",
           "minimalt-round-trips"),
    Mutant("MinimaLT's server keeps its old key", "minimalt/server_tunnel",
           "        self.session.erase()\n", "", "minimalt-erasure"),
    Mutant("MinimaLT trusts a new client's address", "minimalt/address", "self.validated = False",
           "self.validated = True", "minimalt-amplification"),
    Mutant("MinimaLT takes a nonce twice", "minimalt/session",
           " and not self._seen.around(count)", ""),
    Mutant("MinimaLT takes a solution twice", "minimalt/puzzle", "if nonce in self._spent:",
           "if False:"),
    Mutant("tcpcrypt skips the MAC", "tcpcrypt/protection", "if not compare_digest(tag,",
           "if False and compare_digest(tag,"),
    Mutant("tcpcrypt's MAC leaves out the flags", "tcpcrypt/protection", "segment.flags, 0,",
           "0, 0,"),
    Mutant("tcpcrypt keeps a used secret", "tcpcrypt/negotiation", "self._cached.secret.erase()",
           "pass"),
    Mutant("tcpcrypt never resumes", "tcpcrypt/server", "if asked and self._has_room()",
           "if False and self._has_room()"),
    Mutant("tcpcrypt's session ID is a constant", "tcpcrypt/session",
           "schedule.session_id(self._runtime, secret), hidden", 'b"1" * 20, hidden',
           "tcpcrypt-session-id"),
    Mutant("QUIC's server trusts a new address", "quic/paths",
           "path.credit = AMPLIFICATION * received", "path.validate()"),
    Mutant("QUIC amplifies fourfold", "quic/paths", "AMPLIFICATION = 3", "AMPLIFICATION = 4"),
    Mutant("QUIC takes a packet twice", "quic/receiver", "if number < space.acks.expected and",
           "if False and"),
    Mutant("QUIC keeps its old keys", "quic/keys", "        self._erase(old)\n", ""),
    Mutant("QUIC ignores flow control", "quic/flow", "if self.received > self.limit:", "if False:"),
    Mutant("QUIC takes any Retry", "quic/client",
           "compare_digest(tag, header.packet[-TAG:]) and ", ""),
    Mutant("QUIC's ids go unauthenticated", "quic/client",
           "if named != (self._original_id, self._retry_id):", "if False:"),
    Mutant("RFC 8548 takes a bare FIN", "tcpcrypt/rfc/frames",
           "if not self._connection.framed:\n            self.application.eof",
           "if True:\n            self.application.eof"),
    Mutant("McTiny's first query grows", "mctiny/wire", "bytes(512)", "bytes(520)",
           "mctiny-packets"),
    Mutant("McTiny keeps old cookie keys", "mctiny/cookies",
           "        self._keys[self._current].erase()\n", "", "mctiny-theft"),
    Mutant("McTiny's fetches share nonces", "mctiny/session", "machine.random(wire.FETCH_ID_SIZE)",
           "bytes(wire.FETCH_ID_SIZE)"),
    Mutant("uTCP delivers only in order", "minion/utcp", "self._arrivals.append(position)", "pass",
           "minion-progress"),
    Mutant("uTCP ignores priorities", "minion/utcp", "        if priority not in self._waiting:",
           "        priority = 0\n        if priority not in self._waiting:", "minion-priority"),
    Mutant("TurboTLS always falls back", "turbotls/race",
           "if self._flight and not self._flight.missing:", "if False:", "turbotls-latency"),
    Mutant("TurboTLS replies unasked", "turbotls/handshake",
           " and self._released < len(self._requests)", ""),
]  # fmt: skip


def python(copy, *arguments):
    command = [sys.executable, "-B", "-m", *map(str, arguments)]
    return subprocess.run(command, cwd=copy, capture_output=True, text=True, timeout=900)


def first_failure(copy, package):
    result = python(copy, "pytest", "-x", "-q", "--tb=no", Path("tests", "protocols", package))
    failed = [line for line in result.stdout.splitlines() if line.startswith(("FAILED", "ERROR "))]
    return failed[0].split()[1] if failed else None


def changed_claims(copy, name):
    def verdicts(folder):
        claims = json.loads((folder / "scorecard.json").read_text("utf-8"))
        return {claim["id"]: claim["verdict"] for claim in claims}

    with TemporaryDirectory() as out:
        if python(
            copy, "experiments", "run", name, "--quick", "--jobs", 1, "--out", out
        ).returncode:
            return "the experiment fails"
        now, reference = verdicts(Path(out)), verdicts(ROOT / "results" / "paper" / name)
    return ", ".join(claim for claim in reference if now.get(claim) != reference[claim])


def is_noticed(copy, mutant):
    path = copy / "protocols" / f"{mutant.module}.py"
    source = path.read_text("utf-8")
    if source.count(mutant.old) != 1:
        print(f"{mutant.fault}: the code has changed, so this fault must be written anew")
        return False
    path.write_text(source.replace(mutant.old, mutant.new), "utf-8")
    found = {"tests": first_failure(copy, mutant.package)}
    if mutant.experiment:
        found["scorecard"] = changed_claims(copy, mutant.experiment)
    path.write_text(source, "utf-8")
    print(
        mutant.fault, *(f"\n  {by}: {what or 'MISSED'}" for by, what in found.items()), flush=True
    )
    return all(found.values())


def main(words):
    chosen = [each for each in MUTANTS if not words or any(word in each.fault for word in words)]
    with TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "runs"))
        for package in sorted({mutant.package for mutant in chosen}):
            if failure := first_failure(copy, package):
                sys.exit(f"{failure} fails as it is")
        noticed = sum(is_noticed(copy, mutant) for mutant in chosen)
    print(f"{noticed} of {len(chosen)} faults were noticed")
    return noticed < len(chosen)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

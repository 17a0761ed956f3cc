"""The same protocol code, timed on real sockets through the relay and in the simulator.

The simulator's CPU is free here, so a live time should exceed its by no more than the CPU time that
the live processes used meanwhile. It needs Linux's /proc, the `openssl` command and an idle
machine: the time that a process waits for a core is shown, and not allowed for.

That allowance is generous to McTiny at 10 Mbit/s, whose work overlaps its waiting. TurboTLS saves a
round trip, less the time that the proxies and the padded requests take.
"""

import re
import socket
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer
from tempfile import TemporaryDirectory
from typing import Any

from experiments import compare
from protocols.mctiny import POLICY

RTTS = (50, 200)
RATE = "10Mbit"
SLOW_RATE = "1Mbit"
"""For McTiny as well, since at `RATE` its packets need most of a core."""
ROUNDS, SHORT_ROUNDS = 3, 20
SMALL, LARGE = 2_000, 1_000_000
HOST = "127.0.0.1"
_LIVE = (sys.executable, "-m", "experiments", "live")
_REQUEST = 100
_UDP_MTU = 1260  # the live tools' 1,232 bytes of payload

Timing = tuple[float, float, float]
"""Seconds on the clock, of every process's CPU, and that the listening tools waited for a core."""


class Tools(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._running: list[subprocess.Popen[str]] = []

    @contextmanager
    def running(self, *arguments: object) -> Iterator[int]:
        """Its port."""
        command = [*_LIVE, *map(str, arguments)]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as process:
            self._running.append(process)
            try:
                assert process.stdout
                yield int(process.stdout.readline().rpartition(":")[2])
            finally:
                self._running.remove(process)
                process.terminate()

    def start(self, *arguments: object) -> int:
        return self.enter_context(self.running(*arguments))

    def forward(self, *arguments: object, to: int) -> int:
        return self.start(*arguments, "--listen", 0, "--to", to)

    def relay(self, rtt: int, to: int, rate: str = RATE) -> int:
        return self.forward("relay", "--rtt", f"{rtt}ms", "--rate", rate, to=to)

    @property
    def cpu(self) -> float:
        return time.process_time() + self._schedstat(0)

    @property
    def waited(self) -> float:
        return self._schedstat(1)

    def _schedstat(self, field: int) -> float:
        files = (Path(f"/proc/{process.pid}/schedstat") for process in self._running)
        return sum(int(file.read_text().split()[field]) for file in files) / 1e9

    def fetch(self, port: int, size: int, context: ssl.SSLContext | None = None) -> Timing:
        cpu, waited, start = self.cpu, self.waited, time.perf_counter()
        with socket.create_connection((HOST, port)) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            with context.wrap_socket(plain, server_hostname=HOST) if context else plain as client:
                client.sendall(size.to_bytes(_REQUEST))
                with client.makefile("rb") as reader:
                    assert len(reader.read(size)) == size
                return time.perf_counter() - start, self.cpu - cpu, self.waited - waited


def finish(*arguments: object) -> str:
    return subprocess.check_output([*_LIVE, *map(str, arguments)], text=True).strip()


def serve(context: ssl.SSLContext | None) -> int:
    """A server that sends as many bytes as it is asked for. Return its port."""

    class Handler(BaseRequestHandler):
        def handle(self) -> None:
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            plain = self.request
            with context.wrap_socket(plain, server_side=True) if context else plain as client:
                client.sendall(bytes(int.from_bytes(client.recv(_REQUEST))))

    server = ThreadingTCPServer((HOST, 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_address[1]


def openssl(folder: Path) -> tuple[ssl.SSLContext, ssl.SSLContext]:
    """A client's context and a server's."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=benchmark"
    files = ["-keyout", str(key), "-out", str(certificate)]
    command = ["openssl", *request.split(), "-addext", f"subjectAltName=IP:{HOST}", *files]
    subprocess.run(command, check=True, capture_output=True)
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(certificate, key)
    server.num_tickets = 0
    return ssl.create_default_context(cafile=certificate), server


def simulated(protocol: str, rtt: int, column: str, size: int, **options: Any) -> float:
    path: dict[str, Any] = {"rtt": f"{rtt}ms", "rate": RATE, "cpu": "free"} | options
    table = compare(protocol, request=f"{_REQUEST}B", response=f"{size}B", **path)
    return float(table[column].iloc[0])


def report(name: str, rtt: int, live: Callable[[], Timing], expected: float) -> float:
    took, cpu, waited = min(live() for _ in range(ROUNDS if expected > 1 else SHORT_ROUNDS))
    is_near = took >= 0.9 * expected and took - cpu <= 1.1 * expected
    print(
        f"{name:32} {rtt:4} {1000 * expected:10.1f} {1000 * took:8.1f} {1000 * cpu:8.1f}"
        f" {1000 * waited:8.1f} {took / expected:6.2f}  {'yes' if is_near else 'NO'}",
        flush=True,
    )
    return took


def turbotls(rtt: int, folder: Path) -> None:
    client, server = openssl(folder)
    expected = partial(simulated, rtt=rtt, column="complete_s", size=SMALL, chain="minimal")
    own = {"amplification_limit": 3, "requests": 14}
    with Tools() as tools:
        port = serve(server)
        plain = partial(tools.fetch, tools.relay(rtt, port), SMALL, client)
        far = tools.relay(rtt, tools.forward("turbotls", "server-proxy", to=port))
        near = tools.forward("turbotls", "client-proxy", to=far)
        turbo = partial(tools.fetch, near, SMALL, client)
        before = report("OpenSSL, 2 kB", rtt, plain, expected("tls13"))
        after = report("OpenSSL by TurboTLS, 2 kB", rtt, turbo, expected("turbotls", option=own))
    print(f"  TurboTLS saves {1000 * (before - after) / rtt:.2f} round trips")


def minimalt(rtt: int, state: Path, key_file: str) -> None:
    own = {"sack": "on", "amplification_limit": 3}
    expected = partial(simulated, "minimalt", rtt, "complete_s", mtu=_UDP_MTU, option=own)
    with Tools() as tools:
        far = tools.relay(rtt, tools.forward("minimalt", "server-proxy", state, to=serve(None)))
        proxy = "minimalt", "client-proxy", key_file

        def in_a_new_tunnel() -> Timing:
            with tools.running(*proxy, "--listen", 0, "--to", far) as near:
                time.sleep(3 * rtt / 1000)  # for the ephemeral key, which a known client has
                return tools.fetch(near, LARGE)

        report("MinimaLT, new tunnel, 1 MB", rtt, in_a_new_tunnel, expected(LARGE))
        again = partial(tools.fetch, tools.forward(*proxy, to=far), SMALL)
        again()
        report("MinimaLT, open tunnel, 2 kB", rtt, again, expected(SMALL, state="resumed"))


def mctiny(rtt: int, rate: str, state: Path, key_file: str) -> None:
    window = POLICY.initial_window
    expected = simulated("mctiny", rtt, "first_send_s", 1, rate=rate, initial_window=window)
    with Tools() as tools:
        port = tools.relay(rtt, tools.start("mctiny", "server", state, HOST, 0), rate)

        def exchange() -> Timing:
            cpu, waited = tools.cpu, tools.waited
            output = finish("mctiny", "client", key_file, HOST, port)
            _, took, own = (float(time) / 1000 for time in re.findall(r"([\d.]+) ms", output))
            return took, own + tools.cpu - cpu, tools.waited - waited

        report(f"McTiny, key exchange at {rate}", rtt, exchange, expected)


def main() -> None:
    print(f"Milliseconds at {RATE}; the least of {ROUNDS} runs, or of {SHORT_ROUNDS} short ones")
    print(f"{'':32}  RTT  simulated     live  its CPU   waited  ratio  within 10%, less the CPU")
    with TemporaryDirectory() as name:
        folder = Path(name)
        states = {kind: folder / kind for kind in ("minimalt", "mctiny")}
        keys = {kind: finish(kind, "master", state) for kind, state in states.items()}
        for rtt in RTTS:
            turbotls(rtt, folder)
            minimalt(rtt, states["minimalt"], keys["minimalt"])
            for rate in (RATE, SLOW_RATE):
                mctiny(rtt, rate, states["mctiny"], keys["mctiny"])


if __name__ == "__main__":
    main()

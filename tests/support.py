"""What tests share: a small network, an application that records, and others' test files."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path as FilePath

import pytest

from experiments.config import Conditions, Options
from experiments.runner.job import Job
from experiments.testbed import Testbed
from experiments.workloads import Request
from netmodels.path import Path
from protocols.runtime import MS, SECOND
from protocols.streams import StreamProtocol
from sim import Network, Profile, Seeds
from sim.capture import Capture

ROOT = FilePath(__file__).parents[1]
LUA = f"-Xlua_script:{ROOT}/experiments/exchange/firstflight.lua"
RTT = 100 * MS
SIZES = Profile.named("default").sizes
FAST = Path.symmetric(RTT, rate=10**9)
# The tests of experiments run those by name.
_KINDS = r"compare|trace [a-z]|list|run (?!FILE)[\w/-]+(?:\.toml|:\w+)"
CHEAP_COMMAND = re.compile(rf"(?m)(?:^|`)firstflight ((?:{_KINDS})[^`#\n\[]*)")
PYTHON_EXAMPLE = re.compile(r"(?s)(?<!\*\*\n)```python\n(.*?)```")
STUBBORN = """
from experiments.contenders.tls import Tls13

class Stubborn(Tls13):
    def __init__(self, options, seeds):
        super().__init__(options.at(suite="hybrid"), seeds)
"""
"""A plug-in that runs one suite, whichever is asked for."""


def shared(name):
    """A file of other people's, which is not distributed. The test is skipped without it."""
    path = FilePath(os.environ.get("FIRSTFLIGHT_TEST_FILES", ROOT.parent / "shared"), name)
    if not path.exists():
        pytest.skip(f"{name} is absent: see docs/testing.md")
    return path


def save_examples(folder, pages=None):
    """Each block that has a file's name in bold above it: by default the docs', and examples/."""
    if pages is None:
        pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
        for file in (ROOT / "examples").glob("[a-z]*.*"):
            shutil.copy(file, folder)
    for page in pages:
        blocks = re.findall(r"(?s)\*\*([\w.]+)\*\*\n```\w+\n(.*?)```", page.read_text("utf-8"))
        for name, text in blocks:
            (folder / name).write_text(text, "utf-8")


def tshark(capture_file, *arguments):
    if not shutil.which("tshark"):
        pytest.skip("tshark is not installed")
    command = ["tshark", "-n", "-r", str(capture_file), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def write_capture(file, exchanges):
    """Several in one file, an hour apart, since tshark is slow to start. Return their packets."""
    packets = [
        replace(packet, time=packet.time + hour * 3600 * SECOND)
        for hour, (_, _, captured) in enumerate(exchanges)
        for packet in captured
    ]
    Capture(packets).write(file, [key for _, bed, _ in exchanges for key in bed.contender.key_log])
    return packets


class Pair:
    """A client and a server on one path, with every packet at the client captured."""

    def __init__(self, path=FAST, cpu="free", seed=0):
        self.network = Network(path, Profile.named(cpu), Seeds(seed))
        self.client, self.server = self.network.add_client(), self.network.add_server()
        self.capture = Capture()
        self.capture.attach(self.network)

    def run(self, seconds):
        self.network.clock.run(self.network.clock.now + round(seconds * SECOND))


def machine(seed=0):
    return Pair(seed=seed).client


class Recorder(StreamProtocol):
    """An application that writes `greeting` when it can, and keeps all that it is told."""

    def __init__(self, greeting=b""):
        self.greeting = greeting
        self.data = bytearray()
        self.made = self.eof = self.lost = False
        self.error = None

    def connection_made(self, transport):
        assert not self.made
        super().connection_made(transport)
        self.made = True
        transport.write(self.greeting)

    def data_received(self, data):
        assert self.made and not self.eof and not self.lost
        self.data += data

    def eof_received(self):
        self.eof = True
        super().eof_received()

    def connection_lost(self, error):
        assert not self.lost
        self.lost, self.error = True, error


@dataclass(frozen=True)
class Tamper:
    """A path element that replaces each packet by the list that `change` returns for it."""

    change: object

    def attach(self, site, out):
        def put(packet):
            for changed in self.change(packet):
                out(changed)

        return put


def measured(experiment, parameters):
    """An experiment's rows, without a folder or a figure."""
    job = Job(experiment.measure, parameters)
    return [point | row for point in experiment.points(parameters) for row in job.rows(point)]


def trial_of(path=FAST, cpu="free", options=Options(), defences="operator", **workload):
    """Conditions and a request, from a whole path and the request's keys. The chain is minimal."""
    options = options if "chain" in options.model_fields_set else options.at(chain="minimal")
    return Conditions.of(preset=path, cpu=cpu, options=options, defences=defences), Request(
        **workload
    )


def exchange(protocol, path=FAST, trial=0, cpu="free", **keys):
    """Run one request and response. Return its outcome, the testbed and the packets."""
    conditions, request = trial_of(path, cpu, **keys)
    bed, capture = Testbed(conditions, Seeds(0, trial)), Capture()
    return bed.run(protocol, request, capture), bed, capture.packets

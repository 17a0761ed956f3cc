"""What the experiments of §8.2 share: a call against downloads, and the protocols that carry it.

A frame has 640 bytes, which is the paper's 256 kbit/s, and travels the way that the downloads do.
It is an unordered message where the protocol has those, and on a stream it follows its length.
"""

from collections.abc import Iterable
from functools import partial
from typing import Annotated

from experiments import plotting as plot
from experiments.config import InputError
from experiments.config.readers import Reader
from experiments.contenders import choose_protocol, contender
from experiments.papers.minion.testbed import TESTBED, MinionParameters, tcp
from experiments.testbed import Testbed
from experiments.workloads import Contender, Voice
from experiments.workloads.flows import tcp_flow
from experiments.workloads.messages import Arrivals
from experiments.workloads.voice import DIALLING
from protocols.runtime import SECOND

VOICE = TESTBED.at(preset="minion-voice")
FRAME_BYTES = 640
JITTER_BUFFERS_MS = (150, 200)
CARRIERS = {"ucobs": "uCOBS", "tcp": "TCP", "udp": "UDP"}
"""The paper's."""
_PORT = 8000


def _read_carrier(key: str, name: str) -> str:
    offers = contender(name := choose_protocol(name)).offers
    if not (offers.stream or offers.unordered):
        raise InputError(f"{key}: {name} has neither a stream nor messages to carry a call in")
    return name


Carrier = Annotated[str, Reader("NAME", _read_carrier)]


def look(carrier: str) -> plot.Look:
    if carrier == "udp":
        return plot.Look("UDP", plot.PALETTE[2])
    line = "-" if carrier in CARRIERS else "--"
    return plot.Look.of(carrier, CARRIERS.get(carrier, ""), line)._replace(marker="")


def choose(parameters: MinionParameters, bed: Testbed, carrier: str) -> Contender:
    """TCP's frames are in COBS too, where the paper's had a length before each.

    So TCP and uCOBS put the same packets on the wire, and order alone sets them apart.
    """
    return parameters.stack(bed, "cobs") if carrier == "tcp" else parameters.protocol(bed, carrier)


def call(bed: Testbed, carrier: Contender, duration: int, downloads: Iterable[int]) -> Arrivals:
    """`downloads` are the times into the call at which endless ones start.

    Each is late by up to a second, which is where chance enters.
    """
    rng = bed.seeds.stream("competitors")
    download = partial(tcp_flow, bed.server, bed.client, settings=tcp(bed))
    for port, time in enumerate(downloads, _PORT):
        bed.clock.call_at(DIALLING + time + rng.randrange(SECOND), download, port)
    outcome = bed.run(carrier, Voice(duration=duration, size=FRAME_BYTES))
    if not outcome.measurement:
        raise InputError(f"carriers: {outcome.reason}")
    return outcome.measurement

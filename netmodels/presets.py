"""Named paths. The everyday ones are typical values of our choosing, not measurements."""

from netmodels.delay import Jitter
from netmodels.link import Link
from netmodels.path import Path
from netmodels.queues import DropTail
from protocols.runtime import MS, US

_MBIT = 10**6
_GBIT = 10**9
_ETHERNET = 38  # header, checksum, preamble and gap


def buffer(rate: int, rtt: int) -> DropTail:
    """One bandwidth-delay product of full packets, and at least 20."""
    # A quick link has an interface's usual 1,000, since a burst would overflow its product.
    return DropTail(max(rate * rtt // (1500 * 8 * 10**9), 1000 if rate >= 100 * _MBIT else 20))


def duplex(rtt: int, down: int, up: int, overhead: int = 0, jitter: int = 0) -> Path:
    after = (Jitter(jitter),) if jitter else ()
    links = [Link(rate, rtt // 2, buffer(rate, rtt), overhead, after=after) for rate in (up, down)]
    return Path(links[0], links[1])


def _cloud(ping: int) -> Path:
    return duplex(ping, 10 * _GBIT, 10 * _GBIT)  # the paper gives no rate


PATHS: dict[str, tuple[Path, str]] = {
    "lan": (duplex(200 * US, _GBIT, _GBIT, _ETHERNET), "Gigabit Ethernet"),
    "home-broadband": (duplex(20 * MS, 50 * _MBIT, 10 * _MBIT), "A cable or VDSL line"),
    # The rates and the 2 ms of a hop are those of "Wi-Fi" in Firefox's network throttling. We add
    # the 20 ms of the line behind it, and the jitter. There is no contention, aggregation or retry.
    "wifi": (duplex(22 * MS, 30 * _MBIT, 15 * _MBIT, jitter=2 * MS), "With up to 2 ms of jitter"),
    "lte": (duplex(50 * MS, 20 * _MBIT, 5 * _MBIT, jitter=5 * MS), "With up to 5 ms of jitter"),
    "satellite": (duplex(600 * MS, 25 * _MBIT, 3 * _MBIT), "Geostationary"),
    "intercontinental": (duplex(150 * MS, 100 * _MBIT, 100 * _MBIT), "Across an ocean"),
    "minimalt-lan": (duplex(125 * US, _GBIT, _GBIT, _ETHERNET), "MinimaLT §6.2, LAN + 1/16 ms"),
    "tcpcrypt-lan": (duplex(100 * US, _GBIT, _GBIT, _ETHERNET), "The slides' LAN; delay assumed"),
    "mctiny-atlantic": (duplex(117 * MS, 100 * _MBIT, 100 * _MBIT, _ETHERNET), "McTiny's appendix"),
    "minion-voice": (duplex(60 * MS, 3 * _MBIT, 3 * _MBIT), "Minion §8.2"),
    "minion-vpn": (duplex(60 * MS, 3 * _MBIT, _MBIT // 2), "Minion §8.3; delay assumed"),
    "minion-web": (duplex(60 * MS, 3 * _MBIT // 2, 3 * _MBIT // 2), "Minion §8.4"),
    "turbotls-paris": (_cloud(261 * US), "TurboTLS §4, within one data centre"),
    "turbotls-belgium": (_cloud(4_979 * US), "TurboTLS §4, from Paris"),
    "turbotls-oregon": (_cloud(133_021 * US), "TurboTLS §4, from Paris"),
    "turbotls-australia": (_cloud(269_478 * US), "TurboTLS §4, from Paris"),
}

"""An attacker with a budget of bandwidth and of cores, which it spends on one attack."""

from collections.abc import Generator
from typing import Any

import simpy

from experiments.contenders import Contender
from experiments.harness.errors import InputError, choose, within
from experiments.workloads.attackers.attacks import ATTACKS, SET_UPS, Attempt
from experiments.workloads.attackers.bot import Bot
from experiments.workloads.request import Service
from protocols.runtime import MS, SECOND
from sim import Host, Network

MOST_CORES = 64
MOST_BANDWIDTH = 10**12
_LEAST_COST = 40  # bytes, so that time passes for a bot that has no port left
_MOST_CREDIT = 100 * MS


class Attacker:
    def __init__(self, attack: str, bots: list[Bot], bandwidth: float) -> None:
        self.bots = bots
        self.attempts = 0
        self._stopped = False
        clock, share = bots[0].clock, bandwidth / len(bots)
        self.ready = clock.all_of([clock.process(self._begin(attack, bot, share)) for bot in bots])
        """The event that every bot has begun."""

    @property
    def bytes_sent(self) -> int:
        return sum(bot.bytes_sent for bot in self.bots)

    @property
    def cpu_time(self) -> int:
        """In nanoseconds, over all its cores, without `cpu_time_ahead`."""
        return sum(bot.cpu.time_by_operation.total() for bot in self.bots)

    @property
    def cpu_time_ahead(self) -> int:
        return sum(bot.cpu_ahead.time_by_operation.total() for bot in self.bots)

    def stop(self) -> None:
        """Make no more attempts. Those under way go on."""
        self._stopped = True

    def _begin(self, attack: str, bot: Bot, bandwidth: float) -> Generator[simpy.Event, Any, None]:
        attempt = yield from SET_UPS[attack](bot)
        bot.police(bandwidth)
        self._pace(bot, attempt, bandwidth)

    def _pace(self, bot: Bot, attempt: Attempt, bandwidth: float) -> None:
        """Each attempt waits until all that the bot has sent is paid for, and for a free core.

        What an attempt sends at once is paid for at random, so that a flood is a Poisson one.
        """
        due, paid, byte_time = bot.now, bot.bytes_sent, 8 * SECOND / bandwidth

        def act() -> None:
            nonlocal due, paid
            if self._stopped:
                return
            before = bot.bytes_sent
            if bot.has_port:
                self.attempts += 1
                attempt()
            at_once = max(bot.bytes_sent - before, _LEAST_COST)
            owed = before - paid + at_once * bot.dice.expovariate(1)
            due, paid = max(due, bot.now - _MOST_CREDIT) + round(owed * byte_time), bot.bytes_sent
            timer.start(due)

        timer = bot.timer(act)
        bot.run(act)


def launch(
    attack: str,
    contender: Contender,
    network: Network,
    server: Host,
    service: Service,
    bandwidth: float,
    cores: int = 1,
) -> Attacker:
    """Begin one of `ATTACKS` on a server that `contender` is already serving `service` on.

    `bandwidth` is in bits a second, of IP bytes. Each core is a host beside the clients: it shares
    their path, and counts in `network.clients`' totals. The attack goes on until `stop`.

    On an `Exchange`, call it from an observer's `attach`. To have the attack under way before the
    honest client starts, run the clock there too:

        attacker = launch("idle", exchange.contender, network, exchange.server,
                          exchange.service, 10e6, cores=2)
        network.clock.run(attacker.ready)
        network.clock.run(network.clock.now + head_start)
    """
    attack = choose("attack", attack, ATTACKS)
    if not 1 <= bandwidth <= MOST_BANDWIDTH:
        raise InputError(f"an attack's bandwidth is {bandwidth}, but must be from 1 bit/s to 1Tbit")
    count = within("an attacker's cores", cores, 1, MOST_CORES)
    bots = [Bot(network, contender, server.address, service) for _ in range(count)]
    return Attacker(attack, bots, bandwidth)

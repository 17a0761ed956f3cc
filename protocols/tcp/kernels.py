"""Linux's TCP today, and as the papers met it. Each older one is written from its source.

All that a `Kernel` does not name is today's, the receive window and BBR too. Of 2.6.34 these are
left out: forward retransmissions; marking a packet lost by its age; keeping the window within 3 of
the flight for a round trip after a recovery, and after an undone timeout; resetting the reordering
threshold at a timeout; and counting ACKs, not packets, in Reno's congestion avoidance.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from protocols.congestion import Controller, Policy
from protocols.congestion.cubic import Cubic, HyStart
from protocols.congestion.fack import Fack
from protocols.congestion.rack import Rack
from protocols.congestion.rate_halving import RateHalving
from protocols.congestion.reno import Reno
from protocols.runtime import MS

_UNPACED = 10  # segments, whatever the initial window


@dataclass(frozen=True, eq=False)
class Kernel:
    initial_window: int | None = None
    """Where it was not today's."""
    syn_waits: tuple[int, ...] = (1, 1, 1, 1, 1, 2, 4, 8, 16, 32, 64)
    syn_ack_waits: tuple[int, ...] = (1, 2, 4, 8, 16, 32)
    """These two are in seconds, before each timeout."""
    loss_detection: type[Rack[Any] | Fack[Any]] = Rack
    controllers: Mapping[type[Controller], type[Controller]] = field(default_factory=dict)
    """Its own version of a controller, by today's."""

    def apply(self, policy: Policy) -> Policy:
        controller = self.controllers.get(policy.controller, policy.controller)
        return replace(
            policy, controller=controller, loss_detection=self.loss_detection, unpaced=_UNPACED
        )


class _HyStart2018(HyStart):
    _BURST = 0  # the train of ACKs had no allowance for offload


class _HyStart2010(_HyStart2018):
    _DELAY_MIN = 2 * MS
    _DELAY_DIVISOR = 16


class _Cubic2018(Cubic):
    hystart_type = _HyStart2018


class _Cubic2010(RateHalving, Cubic):
    hystart_type = _HyStart2010


TODAY = Kernel()
KERNELS = {
    "2.6.34": Kernel(
        initial_window=3,  # RFC 3390
        syn_waits=(3, 6, 12, 24, 48, 96),  # RFC 2988
        syn_ack_waits=(3, 6, 12, 24, 48, 96),
        loss_detection=Fack,
        controllers={Reno: RateHalving, Cubic: _Cubic2010},
    ),
    "4.19": Kernel(syn_waits=(1, 2, 4, 8, 16, 32, 64), controllers={Cubic: _Cubic2018}),
    "today": TODAY,
}

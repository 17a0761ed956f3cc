"""Access networks, in the shares that the tcpcrypt slides measured on 142 paths."""

from dataclasses import dataclass
from random import Random

from netmodels.middleboxes.filters import StripOptions
from netmodels.middleboxes.proxy import ProxyAck
from netmodels.middleboxes.rewriters import Resegment, RewriteSeq
from netmodels.path import Middlebox


@dataclass(frozen=True)
class Population:
    """Each field is the share of paths that do it.

    The slides say that every path that resegments or proxies also strips options. That the rarer
    behaviours lie within the commoner ones in every other pair too is our assumption.
    """

    rewrite_seq: float
    resegment: float
    proxy_ack: float
    strip_options: float
    """Assumed: the slides' chart of it is lost. The defaults are the least that it can be."""

    def __post_init__(self) -> None:
        if self.strip_options < (least := max(self.resegment, self.proxy_ack)):
            raise ValueError(
                f"strip_options must be at least {least:.0%}, the share that proxies or resegments"
            )

    def draw(self, random: Random) -> tuple[Middlebox, ...]:
        rank = random.random()
        shares: list[tuple[Middlebox, float]] = [
            (StripOptions(), self.strip_options),
            (ProxyAck(), self.proxy_ack),
            (Resegment(), self.resegment),
            (RewriteSeq(), self.rewrite_seq),
        ]
        return tuple(box for box, share in shares if rank < share)


PORT_80 = Population(rewrite_seq=0.18, resegment=0.13, proxy_ack=0.07, strip_options=0.13)
OTHER_PORTS = Population(rewrite_seq=0.10, resegment=0.03, proxy_ack=0.03, strip_options=0.03)

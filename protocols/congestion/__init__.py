"""Loss recovery and congestion control for any protocol whose packets are acknowledged.

Windows count packets, as Linux's do. A protocol hands `Recovery` a `Source` of packets and tells
it which ones arrived; `Recovery` decides what to send, and when.
"""

from protocols.congestion.bbr import Bbr
from protocols.congestion.controller import Controller
from protocols.congestion.cubic import Cubic
from protocols.congestion.flight import Sent
from protocols.congestion.recovery import Policy, Recovery, Source
from protocols.congestion.reno import Reno

CONTROLLERS: dict[str, type[Controller]] = {"reno": Reno, "cubic": Cubic, "bbr": Bbr}

__all__ = ["CONTROLLERS", "Controller", "Policy", "Recovery", "Sent", "Source"]

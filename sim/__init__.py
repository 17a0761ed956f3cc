"""The simulator, on simpy: a clock, hosts that supply the protocols' runtime, and the network."""

from sim.clock import Clock, Stalled
from sim.host import Host
from sim.network import Network
from sim.profile import Profile, Unpriced
from sim.seeds import Seeds

__all__ = ["Clock", "Host", "Network", "Profile", "Seeds", "Stalled", "Unpriced"]

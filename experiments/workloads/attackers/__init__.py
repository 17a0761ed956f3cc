"""Attackers are hosts of the simulator. They send real packets, and their own CPU pays."""

from experiments.workloads.attackers.attacker import Attacker, launch
from experiments.workloads.attackers.attacks import ATTACKS
from experiments.workloads.attackers.floods import (
    crowd,
    flood,
    readdress,
    repeat,
    spoofed_address,
    spoofed_datagram,
)

__all__ = [
    "ATTACKS",
    "Attacker",
    "crowd",
    "flood",
    "launch",
    "readdress",
    "repeat",
    "spoofed_address",
    "spoofed_datagram",
]

"""Attackers are hosts of the simulator. They send real packets, and their own CPU pays.

An attack says what one attempt is, a pace says when the next is due, and an `Attacker` joins them.
"""

from experiments.attackers.attacker import Attack, Attacker, Attempt
from experiments.attackers.attacks import ATTACKS, choose_attack
from experiments.attackers.bot import Bot
from experiments.attackers.paces import Bandwidth, Evenly, Pace, Poisson
from experiments.attackers.spoofing import Amplification, spoofed_address, spoofed_datagram

__all__ = [
    "ATTACKS",
    "Amplification",
    "Attack",
    "Attacker",
    "Attempt",
    "Bandwidth",
    "Bot",
    "Evenly",
    "Pace",
    "Poisson",
    "choose_attack",
    "spoofed_address",
    "spoofed_datagram",
]

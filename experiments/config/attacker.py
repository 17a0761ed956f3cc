"""Who attacks the server, and with what."""

from typing import Annotated, Self

from pydantic import model_validator

from experiments.config import keys
from experiments.config.errors import InputError
from experiments.config.readers import one_of, quantity, whole
from experiments.config.traffic import BackgroundTraffic
from experiments.config.units import DURATION, RATE
from protocols.runtime import MS

ATTACKS = {
    "spoofed": "First packets from false addresses, which never answer",
    "stalled": "Handshakes that stop once the server has answered",
    "idle": "Finished handshakes, left idle",
    "slow": "Requests whose responses are read a packet at a time",
    "costly": "The most public-key work for each byte: one hello, again and again",
    "garbage": "Noise, behind the headers of a live connection",
    "replay": "The packets of a finished exchange, again and again",
}
AttackName = Annotated[str, one_of(ATTACKS, "attack")]
Addresses = Annotated[int, whole(1, 10**6)]
ADDRESSES = 1000
"""Our choice: a small botnet."""
ReadGap = Annotated[int, quantity(DURATION, "10ms", "1h")]
READ_GAP = 800 * MS
"""That of an attacker who has learnt that an operator's server evicts after a second."""


class Attacker(BackgroundTraffic):
    attack: AttackName
    bandwidth: Annotated[int, quantity(RATE, "0bit", "100Gbit")]
    cores: keys.Cores = 1
    addresses: Addresses = ADDRESSES
    """Real ones, at which it hears replies. Each core has at least one."""
    read_gap: ReadGap = READ_GAP
    """How long a slow reader waits between the packets that it takes in."""

    @model_validator(mode="after")
    def _suits_its_attack(self) -> Self:
        if self.attack != "slow" and "read_gap" in self.model_fields_set:
            raise InputError(f"read-gap is only for the attack slow, and this is {self.attack}")
        return self

"""A thief records every packet, seizes the server's key store later, and tries to decrypt.

A message counts as read only if its random text is in what the thief decrypted. As a control, the
same thief also gets every key that the server ever held, and must then read every message.
"""

from typing import Annotated, Self

from pydantic import model_validator

from experiments.config import InputError
from experiments.config.keys import Duration, Several
from experiments.config.readers import one_of, quantity
from experiments.config.units import DURATION
from experiments.experiment import Experiment, Parameters, Row, grid
from experiments.experiment.terms import Terms
from experiments.studies.key_erasure.report import HISTORIES, reach, summary
from experiments.studies.key_erasure.scene import TARGETS, Scene
from protocols.runtime import SECOND
from sim import Seeds


class ErasureParameters(Parameters, Terms):
    protocols: Several[Annotated[str, one_of(TARGETS, "protocol")]] = tuple(TARGETS)
    histories: Several[Annotated[str, one_of(HISTORIES, "history")]] = tuple(HISTORIES)
    duration: Duration = 3600 * SECOND
    step: Annotated[int, quantity(DURATION, "10s", "1h")] = 60 * SECOND
    """Between seizures. Each is a second before a multiple of this, when old keys are due.

    There is also one just after the first connection, and one at the end.
    """
    return_gap: Annotated[int, quantity(DURATION, "30s", "1h")] = 120 * SECOND
    """Between the connections of a client that returns."""
    message: Annotated[int, quantity(DURATION, "5s", "25s")] = 20 * SECOND
    """Between the requests on an open connection: too short for any protocol's idle timeout."""

    @model_validator(mode="after")
    def _is_affordable(self) -> Self:
        if not 60 * SECOND <= self.duration <= 3 * 3600 * SECOND:
            raise InputError("duration must be from 1min to 3h: each seizure reads every packet")
        return self


def points(parameters: ErasureParameters) -> list[Row]:
    return grid(protocol=parameters.protocols, history=parameters.histories)


def measure(parameters: ErasureParameters, point: Row, seeds: Seeds) -> list[Row]:
    history = point["history"]
    if (point["protocol"], history) == ("mctiny", "open"):
        return [{}]  # its connection ends with its one response
    gap = parameters.message if history == "open" else parameters.return_gap
    scene = Scene(point["protocol"], history, gap, seeds, parameters)
    end = parameters.duration - SECOND
    times = (3 * SECOND, *range(parameters.step - SECOND, end, parameters.step), end)
    rows = [_seize(scene, time) for time in times]
    control = len(scene.read_with(list(scene.ever_held)))
    return [row | {"control_read": control} for row in rows]


def _seize(scene: Scene, time: int) -> Row:
    scene.run_until(time)
    loot = scene.server.keys.seize()
    ages = [time / SECOND - sent / SECOND for sent in scene.read_with(loot)]
    return {
        "seized_s": time / SECOND,
        "messages": len(scene.messages),
        "read": len(ages),
        "oldest_s": max(ages, default=None),
        "keys_seized": len(loot),
    }


QUICK = {"duration": "32min", "step": "2min", "histories": "cached"}
EXPERIMENT = Experiment(ErasureParameters, QUICK, points, measure, summary, {"key-erasure": reach})

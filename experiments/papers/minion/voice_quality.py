"""Figure 12 (§8.2): a call's quality every 2 s, as 0, 1, 2 and then 4 downloads compete with it.

The first trial is the paper's call of four minutes, and is drawn. The others cut short its idle
first minute, and have only the longer jitter buffer. Shorter stages would not do: the flows take
some 20 s to settle. Without PESQ the claim is not modelled: frames on time can rank
the carriers otherwise, as a few scattered losses do more harm to the sound than to that count.
"""

from functools import partial
from math import nan
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame, concat
from pydantic import field_validator

from experiments import plotting as plot
from experiments.config.keys import Duration, Several, Trials
from experiments.experiment import (
    Claim,
    Experiment,
    Row,
    at_least,
    decide,
    estimate,
    every,
    grid,
    today,
)
from experiments.experiment.groups import medians
from experiments.experiment.stats import LEAST_FOR_INTERVAL
from experiments.papers.minion.calls import (
    CARRIERS,
    JITTER_BUFFERS_MS,
    VOICE,
    Carrier,
    call,
    choose,
    look,
)
from experiments.papers.minion.judging import dummynet_queue, rounded, without_utcp
from experiments.papers.minion.testbed import MinionParameters, in_steps
from experiments.workloads import speech
from experiments.workloads.voice import FRAME_TIME
from protocols.runtime import MS, SECOND
from sim import Seeds

_DOWNLOADS = (0, 1, 2, 4)  # in each stage
_START_STAGES = (0, 1, 2, 2)  # of each download, counted from the end of the idle one
_WINDOW = speech.WINDOW * FRAME_TIME
_JUDGED_MS = max(JITTER_BUFFERS_MS)
_LEAST_LEAD = 0.01  # of a score, since a tie is not above
_PESQ = "speex and pesq"
_FRAMES = "frames on time"
_MEANS = {"on_time": "% on time", "held_back": "% held back", "pesq": "PESQ"}
_CLAIM = "minion.voice-quality"
_PAPER = "uCOBS is near UDP, and above TCP"
_INSTALL = (
    "It needs Speex, PESQ and a recording: run `make voice`, and install Debian's libspeex1 and"
    " pocketsphinx-testdata."
)
_Stage = Annotated[Duration, in_steps(_WINDOW)]


class QualityParameters(MinionParameters):
    carriers: Several[Carrier] = tuple(CARRIERS)
    stage: _Stage = 60 * SECOND
    short_stage: _Stage | None = None
    """In its place, for all trials but the first."""
    trials: Trials = 10
    speech: Path | None = None
    """A WAV file, or a folder of them, in place of the default recording."""

    @field_validator("speech")
    @classmethod
    def _is_usable(cls, path: Path | None) -> Path | None:
        if path:
            speech.read_speech(path)
            if not speech.can_score():
                raise ValueError("scoring it needs libspeex and the pesq package (the voice extra)")
        return path


def points(parameters: QualityParameters) -> list[Row]:
    return grid(carrier=parameters.carriers, trial=range(parameters.trials))


def measure(parameters: QualityParameters, point: Row, seeds: Seeds) -> list[Row]:
    """A row for each jitter buffer and 2 s of the first trial, and for each stage of the others."""
    drawn = point["trial"] == 0
    recording = parameters.speech or speech.DEFAULT_SPEECH
    stage = parameters.stage if drawn else parameters.short_stage or parameters.stage
    idle = stage if drawn else _WINDOW
    starts = [idle + n * stage for n in _START_STAGES]
    bed = parameters.testbed(VOICE, seeds)
    record = call(bed, choose(parameters, bed, point["carrier"]), starts[-1] + stage, starts)
    scored = recording.exists() and speech.can_score()
    rows: list[Row] = []
    for size in JITTER_BUFFERS_MS if drawn else [_JUDGED_MS]:
        played = record.on_time(size * MS)
        times = np.arange(0, starts[-1] + stage, _WINDOW)
        windows = DataFrame(
            {
                "time_s": times // SECOND,
                "downloads": np.take(_DOWNLOADS, (times - idle) // stage + 1),
                "on_time": _percent(played),
                "held_back": _percent(record.held_back(size * MS)),
                "pesq": speech.scores(speech.coded(recording), played) if scored else nan,
            }
        ).astype({"pesq": float})
        for _, span in windows.groupby("time_s" if drawn else "downloads"):
            means = span[[*_MEANS]].mean().round(3).dropna()
            start = {key: span[key].min() for key in ("time_s", "downloads")}
            row: Row = {"buffer_ms": size, "scored_by": _PESQ if scored else _FRAMES}
            rows.append(row | start | {column: means.get(column) for column in _MEANS})
    return rows


def _percent(frames: list[bool]) -> NDArray[np.float64]:
    """Of each 2 s."""
    return np.asarray(100 * np.reshape(frames, (-1, speech.WINDOW)).mean(axis=1))


def summary(table: DataFrame) -> DataFrame:
    """Each trial's mean over time: the median of those."""
    groups = table.groupby(["buffer_ms", "downloads", "carrier"])
    found = [
        medians(groups, name, partial(_mean, column), 2)
        for column, name in _MEANS.items()
        if table[column].notna().any()
    ]
    return concat(found, axis=1).reset_index()


def _mean(column: str, trial: DataFrame) -> float:
    return float(trial[column].mean())


def quality(table: DataFrame) -> plot.Figure:
    """Quality falls as downloads are added: see how far each carrier's does. This is the first
    trial, and the summary has all.
    """
    drawn = table[table["trial"] == 0]
    has_pesq = (drawn["scored_by"] == _PESQ).all()
    what = "PESQ" if has_pesq else "Frames played on time, in place of PESQ,"
    title = f"{what} for each 2 s of a call: 3 Mbit/s, 60 ms (Minion, Figure 12)"
    figure, panels = plot.panels(title, 2, sharex=True)
    column, name = ("pesq", "PESQ (1 to 4.64)") if has_pesq else ("on_time", "Played on time (%)")
    looks = {carrier: look(carrier) for carrier in drawn["carrier"].unique()}
    stages = drawn.groupby("downloads")["time_s"].min()
    end = drawn["time_s"].max() + _WINDOW // SECOND
    for (axes,), size in zip(panels, JITTER_BUFFERS_MS, strict=True):
        plot.lines(axes, drawn[drawn["buffer_ms"] == size], "time_s", column, "carrier", looks)
        limits = (0.9, 5) if has_pesq else (0, 105)
        plot.label(axes, y=name, title=f"{size} ms jitter buffer", xlim=(0, end), ylim=limits)
    ticks = [f"{start}\n{count} competing" for count, start in stages.items()]
    axes.set_xticks([*stages, end], [*ticks, str(end)])
    axes.set_xlabel("Time (s), and the downloads from then on")
    return plot.legend(figure)


def claims(table: DataFrame) -> list[Claim]:
    """Near UDP means nearer to it than to TCP, under competition and with the longer buffer."""
    if not set(table["carrier"]) >= set(CARRIERS):
        return []
    if (table["scored_by"] != _PESQ).any():
        return [Claim(_CLAIM, "shape", _PAPER, {}, "not modelled", _INSTALL)]
    contested = table[(table["downloads"] > 0) & (table["buffer_ms"] == _JUDGED_MS)]
    scores = contested.groupby(["trial", "carrier"])["pesq"].mean().unstack()
    above, below = scores["ucobs"] - scores["tcp"], scores["udp"] - scores["ucobs"]
    lead, margin = estimate(above), estimate(above - below.abs())
    measured = {f"{name}, PESQ": estimate(scores[carrier]) for carrier, name in CARRIERS.items()}
    measured |= {"uCOBS above TCP": lead, "below UDP": estimate(below), "nearer to UDP by": margin}
    note = (
        f"Medians of the calls' mean scores against 1 to 4 downloads, with a {_JUDGED_MS} ms"
        " buffer. It holds if uCOBS is above TCP, and nearer to UDP than to TCP."
    )
    holds = every(at_least(lead, _LEAST_LEAD), at_least(margin, 0))
    shown = {label: rounded(value, 2) for label, value in measured.items()}
    return [decide(_CLAIM, "shape", _PAPER, shown, holds, note)]


_SMALLER = {"stage": "30s", "trials": LEAST_FOR_INTERVAL}
VARIANTS = {
    "ordered": without_utcp(_CLAIM, stage="4s", trials=LEAST_FOR_INTERVAL),
    "today": today(_CLAIM, **_SMALLER),
    "queue-50": dummynet_queue(_CLAIM, **_SMALLER),
}
QUICK = {"stage": "2s", "trials": 1}
FIGURES = {"figure-12": quality}
EXPERIMENT = Experiment(
    QualityParameters, QUICK, points, measure, summary, FIGURES, claims, variants=VARIANTS
)

"""Figures. Use it as `from experiments import plotting as plot`."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.plotting.figures import (
    check_destination,
    legend,
    panel,
    panels,
    png,
    save,
    shown,
)
from experiments.plotting.marks import (
    bar_chart,
    bars,
    failures,
    intervals,
    key,
    label,
    lines,
    log_scale,
    notes,
    paper,
    rule,
    shares,
)
from experiments.plotting.printing import Style, caption_of, captioned, drawn
from experiments.plotting.style import (
    FAILURE,
    FAINT,
    INK,
    PALETTE,
    Look,
    colour,
    ink_on,
    marker,
    styled,
)

__all__ = [
    "FAILURE",
    "FAINT",
    "INK",
    "PALETTE",
    "Axes",
    "Figure",
    "Look",
    "Style",
    "bar_chart",
    "bars",
    "caption_of",
    "captioned",
    "check_destination",
    "colour",
    "drawn",
    "failures",
    "ink_on",
    "intervals",
    "key",
    "label",
    "legend",
    "lines",
    "log_scale",
    "marker",
    "notes",
    "panel",
    "panels",
    "paper",
    "png",
    "rule",
    "save",
    "shares",
    "shown",
    "styled",
]

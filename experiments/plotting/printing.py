"""Saving a figure for the screen, or for a paper."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from inspect import isroutine
from pathlib import Path
from typing import Self

from matplotlib.figure import Figure

from experiments.config import InputError, choose, files
from experiments.plotting.column import DPI, fitted
from experiments.plotting.figures import save

COLUMN = 3.33
"""Inches, in the two-column formats of ACM and USENIX."""
_WIDTHS = (2.5, 20)
_UNITS = {"in": 1, "cm": 2.54, "mm": 25.4, "pt": 72.27}  # to an inch; the point is TeX's


@dataclass(frozen=True)
class Style:
    width: float | None = None
    """In inches, for a paper. None for the screen."""

    @classmethod
    def of(cls, style: str | None, width: float | str | None) -> Self:
        """A width implies the paper's style."""
        usual = "screen" if width is None else "paper"
        if choose("style", style or usual, ("screen", "paper")) == "paper":
            return cls(COLUMN if width is None else _inches(width))
        if width is not None:
            raise InputError("width is for the style paper, not screen")
        return cls()

    def save(self, figure: Figure, *paths: Path) -> list[Path]:
        """For a paper, the title and the caption go to a file beside the figure."""
        if self.width:
            words = _sentences(figure.get_suptitle(), str(figure.get_label()))
            figure = fitted(figure, self.width)
        for path in paths:
            save(figure, path, DPI if self.width else 150)
            if len(paths) > 1:
                figure.set_layout_engine("none")  # laying it out is a third of saving it
        if not self.width:
            return list(paths)
        files.write_text(beside := paths[0].with_suffix(".caption.txt"), words + "\n")
        return [*paths, beside]


def captioned(figure: Figure, caption: str) -> Figure:
    """It says what to see, and is drawn nowhere."""
    figure.set_label(caption)
    return figure


def caption_of(draw: Callable[..., object]) -> str:
    """The docstring of the function that draws a figure."""
    while isinstance(draw, partial):
        draw = draw.func
    return " ".join((draw.__doc__ or "").split()) if isroutine(draw) else ""


def drawn(draw: Callable[..., Figure], *arguments: object) -> Figure:
    return captioned(draw(*arguments), caption_of(draw))


def _sentences(title: str, caption: str) -> str:
    """A title's own line breaks are all that `panels` left without a space before them."""
    parts = [*title.replace(" \n", " ").replace("\n(", " (").splitlines(), caption]
    return " ".join(part + "." * (part[-1] not in ".?!") for part in map(str.strip, parts) if part)


def _inches(width: float | str) -> float:
    text = str(width).strip().lower()
    unit = text[-2:] if text[-2:] in _UNITS else "in"
    least, most = _WIDTHS
    try:
        inches = float(text.removesuffix(unit)) / _UNITS[unit]
    except ValueError:
        inches = 0
    if not least <= inches <= most:
        raise InputError(f"width is {width!r}: give {least} to {most} inches, as 7, 7in or 8.5cm")
    return inches

"""Every figure is made and saved here, so that its size and its style are decided once."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from textwrap import wrap
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from experiments.config.errors import InputError, make_folder
from experiments.config.files import replacing
from experiments.plotting.style import styled

_FORMATS = (".png", ".pdf", ".svg")
_WIDTHS = (6.5, 8, 9)  # inches, for one column of panels, two, and more
_MARGIN = 1.4  # of height, for the title, the legend and an axis
_PANEL = 2.4
_BAR = 0.28
_LETTERS = 12.5  # of a title, to an inch


def panels(
    title: str,
    rows: int = 1,
    columns: int = 1,
    *,
    bars: int | None = None,
    size: tuple[float, float] | None = None,
    **layout: Any,
) -> tuple[Figure, Any]:
    """A figure and its axes: a flat array for one row, or else an array of rows.

    Its size follows from its panels, or from how many `bars` lie in each. Only one that is laid
    out cell by cell gives its own. `layout` is for matplotlib's `subplots`.
    """
    height = _MARGIN + rows * (_PANEL if bars is None else _BAR * bars)
    figure = Figure(figsize=size or (_WIDTHS[min(columns, len(_WIDTHS)) - 1], height))
    width = round(figure.get_figwidth() * _LETTERS)
    lines = (wrap(line, width, break_on_hyphens=False) for line in title.splitlines())
    figure.suptitle("\n".join(map(" \n".join, lines)))  # the space marks a break as ours
    grid = figure.subplots(rows, columns, squeeze=False, **layout)
    return figure, grid[0] if rows == 1 else grid


def panel(
    title: str, *, bars: int | None = None, size: tuple[float, float] | None = None
) -> tuple[Figure, Axes]:
    figure, (axes,) = panels(title, bars=bars, size=size)
    return figure, axes


def legend(figure: Figure, columns: int = 4, keys: Sequence[Artist] = ()) -> Figure:
    """Below the panels: these keys, or else every panel's labels, each once."""
    found = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    # A zero-width space, since matplotlib hides a label that starts with an underscore.
    labels = [f"\u200b{label}" for label in [key.get_label() for key in keys] or found]
    if labels:
        figure.legend(keys or found.values(), labels, loc="outside lower center", ncols=columns)
    return figure


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"plot is {str(path)!r}: its name must end in {', '.join(_FORMATS)}")
    make_folder("plot", path.parent)


def png(figure: Figure, dpi: int = 110) -> bytes:
    """With a palette, a plot looks the same in a third of the bytes."""
    with styled():
        figure.savefig(raw := BytesIO(), dpi=dpi, pil_kwargs={"compress_level": 0})
    image = Image.open(raw).convert("RGB").quantize()
    image.save(out := BytesIO(), "PNG", dpi=(dpi, dpi), optimize=True)
    return out.getvalue()


def shown(figure: Figure) -> Figure:
    """Jupyter shows it, though pyplot never knew of it."""
    figure._repr_png_ = lambda: png(figure)  # type: ignore[attr-defined]
    return figure


def save(figure: Figure, path: Path, dpi: int = 150) -> None:
    """Without a date, so that the same figure gives the same file."""
    kind = path.suffix.lower()[1:]
    with styled(), replacing(path) as draft:
        if kind == "png":
            draft.write_bytes(png(figure, dpi))
            return
        metadata = {"CreationDate" if kind == "pdf" else "Date": None}
        # In memory, since matplotlib's PDF writer hides a failed write behind another error.
        figure.savefig(data := BytesIO(), format=kind, dpi=dpi, metadata=metadata)
        draft.write_bytes(data.getvalue())

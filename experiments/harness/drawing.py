"""Pieces that many figures share."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.harness.style import INK, colour


def mark_paper(axes: Axes, x: Sequence[float], y: Sequence[float]) -> None:
    axes.plot(x, y, "D", ms=4.5, mfc="white", mec=INK, label="The paper's value", zorder=5)


def legend_below(figure: Figure, columns: int = 4) -> None:
    """Of every panel's labels, each once."""
    found = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(found.values(), found.keys(), loc="outside lower center", ncols=columns)


def bars(
    title: str,
    unit: str,
    labels: Sequence[str],
    protocols: Sequence[str],
    ours: Sequence[float],
    paper: Sequence[float] = (),
) -> Figure:
    """A table's rows, top down, with each value beside its label."""
    figure = Figure(figsize=(6.5, 1.4 + 0.3 * len(labels)))
    axes, rows = figure.subplots(), range(len(labels))
    axes.barh(rows, ours, 0.7, color=[colour(protocol) for protocol in protocols])
    shown = (f"{value:,.{0 if value >= 1000 else 2}f}".removesuffix(".00") for value in ours)
    axes.set_yticks(rows, [f"{label}: {value}" for label, value in zip(labels, shown, strict=True)])
    axes.invert_yaxis()
    axes.set_xlabel(unit)
    axes.grid(axis="x")
    if len(paper):
        mark_paper(axes, paper, rows)
        legend_below(figure)
    figure.suptitle(title)
    return figure

"""Where each ranking holds, ties or flips."""

from math import isnan

from matplotlib.patches import Patch
from pandas import DataFrame

from experiments import plotting as plot
from experiments.config.units import show_size
from experiments.contenders import title
from experiments.experiment import at_least, at_most, between, difference, estimate
from experiments.studies.rankings.contests import CONTESTS, SETTINGS, USUAL

_MARGIN = 0.02
"""A smaller lead is a tie even where nothing is random: the model is not that exact."""
_OUTCOMES = {"ahead": "#004c77", "ties": "#e4e4e4", "undecided": "#a9cfe5", "behind": "#e69f00"}
_RANKING = ["contest", "protocol", "against"]
_RACES = {"first": "Today's cryptography", "pq": "Post-quantum cryptography"}


def outcomes(table: DataFrame) -> DataFrame:
    """A row for each ranking, size and setting that bears on it. Trials are paired."""
    rows = []
    for (contest, size), runs in table.groupby(["contest", "size_bytes"], sort=False):
        values = {k: list(v) for k, v in runs.groupby(["setting", "protocol"])["value"]}
        for pair in CONTESTS[str(contest)].rankings:
            for setting in runs["setting"].unique():
                if any((setting, name) in values for name in pair):
                    sides = (values.get((setting, name)) or values[USUAL, name] for name in pair)
                    rows.append((contest, *pair, setting, size, _outcome(*sides)))
    return DataFrame(rows, columns=[*_RANKING, "setting", "size", "outcome"])


def _outcome(ours: list[float], theirs: list[float]) -> str:
    found = difference(theirs, ours)
    lead = found.value if isnan(found.low) else found  # one trial, where nothing is random
    margin = _MARGIN * min(estimate(ours).value, estimate(theirs).value)
    if between(lead, -margin, margin):
        return "ties"
    return (
        "ahead" if at_least(lead, margin) else "behind" if at_most(lead, -margin) else "undecided"
    )


def summary(table: DataFrame) -> DataFrame:
    """The sizes at which each ranking has each outcome."""
    rows = []
    for key, found in outcomes(table).groupby([*_RANKING, "setting"], sort=False):
        sizes = {name: found["size"][found["outcome"] == name] for name in _OUTCOMES}
        lists = (", ".join(map(show_size, each)) for each in sizes.values())
        rows.append((*key, *lists))
    return DataFrame(rows, columns=[*_RANKING, "setting", *(f"{name} at" for name in _OUTCOMES)])


def flips(table: DataFrame) -> plot.Figure:
    """A row that is dark throughout is a ranking that survives every choice. Each column changes
    one setting, and a cell has a strip for each size, from the smallest. A tie is a lead of under
    2%, and undecided means that the 95% interval of the lead straddles that.
    """
    found = outcomes(table)
    settings = list(found["setting"].unique())
    contests = dict(list(found.groupby("contest", sort=False)))
    heights = [len(CONTESTS[str(name)].rankings) for name in contests]
    figure, grid = plot.panels(
        "Which rankings survive a change of setting?",
        len(contests),
        size=(7, 2.2 + 0.2 * sum(heights) + 0.3 * len(heights)),
        sharex=True,
        height_ratios=heights,
    )
    for axes, (name, cells) in zip(grid.flat, contests.items(), strict=True):
        contest = CONTESTS[str(name)]
        sizes = list(cells["size"].unique())
        width = 0.88 / len(sizes)
        pairs = zip(cells["protocol"], cells["against"], strict=True)
        left = cells["setting"].map(settings.index) - 0.44 + width * cells["size"].map(sizes.index)
        shades = cells["outcome"].map(_OUTCOMES)
        axes.barh([*map(contest.rankings.index, pairs)], width, 0.8, left, color=shades)
        names = [f"{title(ours)} against {title(theirs)}" for ours, theirs in contest.rankings]
        axes.set_yticks(range(len(names)), names)
        axes.set(xlim=(-0.5, len(settings) - 0.5), ylim=(len(names) - 0.5, -0.5))
        ends = " to ".join(dict.fromkeys(map(show_size, (sizes[0], sizes[-1]))))
        axes.set_title(f"{contest.title}: {ends}", loc="left")
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
    words = [SETTINGS[name].title for name in settings]
    axes.set_xticks(range(len(words)), words, rotation=40, ha="right", rotation_mode="anchor")
    keys = [Patch(color=shade, label=name.capitalize()) for name, shade in _OUTCOMES.items()]
    return plot.legend(figure, keys=keys)


def race(table: DataFrame) -> plot.Figure:
    """A shorter bar is a faster first connection. Each has the usual settings, and its line spans
    all the others that were tried: initial windows, certificate chains, controllers and stacks.
    MinimaLT, KEMTLS-PDK and McTiny know the server's key, and tcpcrypt does not identify it.
    """
    runs = table[table["contest"].isin(_RACES)]
    if runs.empty:
        return plot.panel("This run has no first connections")[0]
    runs = runs[runs["size_bytes"] == runs["size_bytes"].min()]
    first = runs.iloc[0]
    races = dict(list(runs.assign(ms=1000 * runs["value"]).groupby("contest", sort=False)))
    heights = [rows["protocol"].nunique() for rows in races.values()]
    figure, grid = plot.panels(
        f"How long a new connection takes to fetch {show_size(first['size_bytes'])}, "
        f"at {first['rtt_ms']:g} ms a round trip and no loss",
        len(races),
        size=(6.5, 1.4 + 0.26 * sum(heights)),
        sharex=True,
        height_ratios=heights,
    )
    for axes, (name, rows) in zip(grid.flat, races.items(), strict=True):
        usual = rows[rows["setting"] == USUAL].set_index("protocol")["ms"].round().sort_values()
        times = rows.groupby("protocol")["ms"]
        plot.bars(axes, map(title, usual.index), usual.index, usual)
        for bar in axes.patches:
            bar.set_alpha(0.6)
        ends = times.min()[usual.index], times.max()[usual.index]
        plot.intervals(axes, range(len(usual)), *ends, along="x")
        axes.set_title(_RACES[str(name)], loc="left")
    axes.set_xlabel("Milliseconds")
    return plot.legend(figure, keys=[plot.key("The range over other settings", line="-", lw=0.9)])

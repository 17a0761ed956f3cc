"""From the table of runs: the least bandwidth that denied half the clients, and what ran out."""

from math import inf, isfinite, nan
from typing import Any

from pandas import DataFrame, isna

from experiments.experiment import Estimate, Row
from experiments.experiment.search import threshold
from experiments.studies.dos.target import BUFFERING

SERVER = ["protocol", "defences"]
CASE = [*SERVER, "attack", "suite", "patience_ms"]
UNSCALED = "unscaled"
OTHER_PORT = "other port"
_FULL = {"CPU": ("server_load", 0.8), "link": ("link_load", 0.95), "memory": ("memory_load", 0.7)}
_BUSY = 0.5  # of the attacker's cores
_MEDIANS = ["attempt_rate", "attacker_cpu", "server_cpu", "server_load", "memory_load", "link_load"]


def denies(runs: Row | DataFrame) -> Any:
    """Whether half the clients were denied: in one run, or in each."""
    return 2 * runs["served"] <= runs["clients"]


def upgraded(table: DataFrame) -> DataFrame:
    """A format-1 table may be of one seed, and tell its changes only by `scale` and `cores`."""
    if "varied" not in table:
        fewer = table["cores"].map(lambda cores: f"{cores} core{'s' * (cores > 1)}")
        varied = fewer.where(table["cores"] < table["cores"].max(), "")
        table = table.assign(
            varied=varied.where(table["scale"] == table["scale"].max(), UNSCALED),
            attempt_rate=table["attempts"] * table["scale"] / table["head_start_s"],
            trials=1,
            suite="",
            transport="",
            same_as="",
        )
    texts = ("varied", "transport", "same_as")
    return table.assign(**{name: table[name].astype(object).fillna("") for name in texts})


def usual(table: DataFrame) -> DataFrame:
    """The study itself, of runs or of thresholds: with nothing varied, and in its own suite."""
    first = table.iloc[0]
    is_own = (table["suite"] == first["suite"]) & (table["patience_ms"] == first["patience_ms"])
    own: DataFrame = table[is_own & (table["varied"] == "")]
    return own


def thresholds(table: DataFrame) -> DataFrame:
    """A row for each search. `sent`, `low` and `high` are what the attacker sent, in bit/s.

    One that made no difference has the figures of the search that it is the same as.
    """
    runs = upgraded(table)
    searches = runs[runs["varied"] != OTHER_PORT].groupby([*CASE, "varied"], sort=False)
    found = {key: _threshold(each) for key, each in searches}
    rows = []
    for key, each in searches:
        named = dict(zip([*CASE, "varied"], key, strict=True))
        same_as = each["same_as"].iloc[0]
        source = (key[0], same_as, *key[2:-1], "") if same_as else key
        rows.append(named | found[source] | {"same_as": same_as})
    ranks = {name: {v: at for at, v in enumerate(runs[name].unique())} for name in SERVER}
    return DataFrame(rows).sort_values(
        SERVER, key=lambda column: column.map(ranks[str(column.name)]), kind="stable"
    )


def _threshold(runs: DataFrame) -> Row:
    is_denied = denies(runs)
    denied = {key: list(each) for key, each in is_denied.groupby(runs["bandwidth"])}
    budgets = threshold(denied, int(runs["trials"].iloc[0]))
    sent = runs.groupby("bandwidth")["sent"].median().cummax().to_dict()
    value, low, high = (sent.get(budget, budget) for budget in budgets)
    if isfinite(budgets.value):
        there = runs[is_denied & (runs["bandwidth"] == budgets.value)]
    else:
        there = runs[runs["bandwidth"] == runs["bandwidth"].max()]
    loads: Row = there[_MEDIANS].median().to_dict()
    is_outworked = loads["attacker_cpu"] > _BUSY * there["cores"].max()
    unmoved = "nothing; the attacker's cores were busy" if is_outworked else "nothing"
    # Scaled, its memory holds one key. So it refuses the next while it is only half full.
    otherwise = "memory" if tuple(runs[SERVER].iloc[0]) == BUFFERING else "a table"
    return loads | {
        "sent": value,
        "low": low,
        "high": high,
        "transport": runs["transport"].iloc[0],
        "ran_out": (_ran_out(loads) or otherwise) if isfinite(value) else unmoved,
        "fell_back": runs["fell_back"].any(),
    }


def _ran_out(loads: Row) -> str:
    full = [name for name, (load, share) in _FULL.items() if loads[load] >= share]
    return " and ".join(full)


def cheapest(found: DataFrame, varied: str = "") -> DataFrame:
    """For each server, the attack that needs least, with this one of our choices changed.

    A threshold that the change was not tried on, since it could not matter, stands.
    """
    rows = usual(found).assign(sent=under(found, usual(found), varied))
    return rows.loc[rows.groupby(SERVER, sort=False)["sent"].idxmin()]


def under(found: DataFrame, rows: DataFrame, varied: str) -> list[float]:
    """These thresholds with one change, or as they are where that was not tried."""
    changed = found[found["varied"] == varied].set_index(CASE)["sent"].to_dict()
    return [
        changed.get((row["protocol"], row["same_as"] or row["defences"], *_rest(row)), row["sent"])
        for row in rows.to_dict("records")
    ]


def _rest(row: dict[Any, Any]) -> tuple[Any, ...]:
    return tuple(row[name] for name in CASE[2:])


def summary(table: DataFrame) -> DataFrame:
    """A row for each attack on each server. A change's column is empty where it moved nothing."""
    found = thresholds(table)
    rows = found[found["varied"] == ""]
    first = rows.iloc[0]
    shown = []
    for row in rows.to_dict("records"):
        notes = [
            row["transport"].upper(),
            row["suite"] if row["suite"] != first["suite"] else "",
            "brief" if row["patience_ms"] != first["patience_ms"] else "",
        ]
        mbit = Estimate(*(two_figures(row[name] / 1e6) for name in ("sent", "low", "high")))
        shown.append(
            {name: row[name] for name in [*SERVER, "attack"]}
            | {"note": ", ".join(filter(None, notes)), "same as": row["same_as"]}
            | mbit.columns("Mbit/s", 6)
            | {"ran out": row["ran_out"], "attempts/s": two_figures(row["attempt_rate"])}
            | {"attacker's cores": two_figures(row["attacker_cpu"])}
            | {"server's cores": two_figures(row["server_cpu"])}
            | {"falls back": "yes" if row["fell_back"] else ""}
        )
    changes = {
        varied: [
            two_figures(new / 1e6) if new != old else nan
            for new, old in zip(under(found, rows, varied), rows["sent"], strict=True)
        ]
        for varied in sorted(set(found["varied"]) - {""})
    }
    return DataFrame(shown).assign(**changes)


def two_figures(value: float) -> float:
    return value if isna(value) or value == inf else float(f"{value:.2g}")

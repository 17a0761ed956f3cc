"""Reading a scenario file into a `Plan`, with `--set` applied.

This checks the file's shape. `grid` checks its values, at every point of the sweep.
"""

import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from experiments.config import (
    InputError,
    choose,
    naming,
    parse,
    plugins,
    tables,
)
from experiments.config.chains import names_chain_file
from experiments.config.keys import split
from experiments.config.profiles import names_profile_file
from experiments.config.tables import plain, spell
from experiments.contenders import choose_protocol, contender
from experiments.exchange.setups import (
    EVENT_KEYS,
    KIND,
    WORKLOAD_KEYS,
    spell_flow,
    usual_protocols,
)
from experiments.experiment.experiment import MAX_POINTS
from experiments.scenarios.plan import (
    OTHERS,
    SEARCH_KEYS,
    SECTIONS,
    Plan,
    Values,
    changed_by,
    is_none,
    listed,
)

MAX_CELLS = 10_000
MAX_AXES = 6
MAX_PROTOCOLS = 40
QUICK_TRIALS = 3
_FILES = ("link_trace", "link_trace_up", "link_trace_down", "file", "speech")
_MAY_BE_FILES = {"cpu": names_profile_file, "chain": names_chain_file}
_HEAD = ("format", "title", "trials", "seed", "plot", "baseline")
_NAMED = dict.fromkeys(("cpu", "chain", *_FILES), ",") | {"drop": r",(?!\s*\d)"}
"""Keys whose values are never numbers, with what parts them: not the comma in down:3,4."""


def read(path: Path, quick: bool, changes: Mapping[str, object]) -> Plan:
    with naming(str(path)):
        plugins.search(path.parent)
        draft = _Draft(path, tables.read(path), changes)
        plan = parse(Plan, draft.values)
        if quick and "trials" not in map(plain, changes):
            plan = plan.model_copy(update={"trials": min(plan.trials, QUICK_TRIALS)})
        for count, limit, what in (
            (len(plan.sweep), MAX_AXES, "axes"),
            (plan.cells, MAX_CELLS, "combinations of its axes"),
            (plan.cells * len(plan.protocols) * plan.trials, MAX_POINTS, "trials in all"),
        ):
            if count > limit:
                raise InputError(f"the sweep has {count:,} {what}, and the limit is {limit:,}")
        return plan


class _Draft:
    def __init__(self, path: Path, document: Values, changes: Mapping[str, object]) -> None:
        self._folder = path.parent
        changes = spell(changes, list(map(plain, changes)))
        tables = (*SECTIONS.keys() - {""}, *OTHERS, "sweep", "search")
        top = _section("", document, (*_HEAD, "protocols", *SECTIONS[""], *sorted(tables)))
        workload = _section("workload", top.get("workload", {}), WORKLOAD_KEYS)
        entrants = _entrants(top.get("protocols", list(usual_protocols(workload))))
        names_protocols = "protocols" in top or "protocols" in changes
        for own in (entrant["options"] for entrant in entrants):
            own |= self._all_located(own)
        self._sections = _sections(entrants)
        settings = {key: top[key] for key in SECTIONS[""] if key in top}
        for name in list(SECTIONS)[1:]:
            settings |= _section(name, top.get(name, {}), self._sections[name])
        self.values: Values = {key: top[key] for key in _HEAD if key in top} | {
            "title": top.get("title", path.stem),
            "protocols": entrants,
            "settings": self._all_located(settings),
            "flows": [self._all_located(_flow(flow)) for flow in listed(top.get("flows", []))],
            "events": [
                self._all_located(_section("events", event, EVENT_KEYS))
                for event in listed(top.get("events", []))
            ],
            "attacker": _section("attacker", top.get("attacker", {}), OTHERS["attacker"]),
            "sweep": {},
        }
        if "search" in top:
            self.values["search"] = _section("search", top["search"], SEARCH_KEYS)
        with naming("[sweep]"):
            for key, values in _flattened(_table("sweep", top.get("sweep", {}))):
                self._add_axis(self._key(key), listed(values))
        with naming("set"):
            keys = self._set(changes)
        if KIND in self.values["sweep"]:
            raise InputError("kind cannot be an axis, since each workload has fields of its own")
        if not names_protocols:  # they follow the kind, which `--set` may have changed
            self.values["protocols"] = _entrants(usual_protocols(self.values["settings"]))
        for key in (*keys, *self.values["sweep"]):
            if all(key in entrant["options"] for entrant in self.values["protocols"]):
                raise InputError(f"changing {key} would do nothing: each protocol has its own")

    def _set(self, changes: Values) -> list[str]:
        """Return the keys that were changed, but for the protocols and the search's."""
        if "protocols" in changes:  # the file's options may be for those that this leaves out
            self.values["protocols"] = _entrants(changes.pop("protocols"))
            self._sections = _sections(self.values["protocols"])
        for key in changes.keys() & {f"search.{key}" for key in SEARCH_KEYS}:
            asked = self.values.setdefault("search", {})
            asked[key.removeprefix("search.")] = _typed(changes.pop(key))
        keys = [self._key(key, _HEAD) for key in changes]
        for key, value in zip(keys, changes.values(), strict=True):
            if keys.count(key) > 1:
                raise InputError(f"{key} is given twice")
            self._change(key, value)
        return keys

    def _key(self, written: str, others: Collection[str] = ()) -> str:
        section, _, key = plain(written).rpartition(".")
        if section in self._sections and section:
            return choose("key", key, self._sections[section])
        dotted = [f"{table}.{key}" for table, keys in OTHERS.items() for key in keys]
        dotted += [f"flows.{key}" for flow in self.values["flows"] for key in flow]
        settings = [key for keys in self._sections.values() for key in keys]
        found = choose("key", plain(written), dict.fromkeys((*others, *settings, *dotted)))
        if found in dotted and not self.values[table := found.split(".")[0]]:
            raise InputError(f"{found} needs a table named {table}")
        return found

    def _add_axis(self, key: str, values: list[Any]) -> None:
        if key in self.values["sweep"]:
            raise InputError(f"{key} is given twice")
        if not values:
            raise InputError(f"{key} has no values")
        self.values["sweep"][key] = [self._located(key, value) for value in values]

    def _change(self, key: str, value: object) -> None:
        """A list, or text with commas, is an axis. A file's name starts where the command ran."""
        if key in _HEAD:
            self.values[key] = value if key in ("title", "baseline") else _typed(value)
            return
        table, _, inner = key.rpartition(".")
        if isinstance(value, str) and inner in _NAMED:
            values: list[Any] = [part.strip() for part in re.split(_NAMED[inner], value)]
        else:
            values = list(map(_typed, split(key, value)))
        if not values:
            raise InputError(f"{key} has no values")
        if len(values) > 1 or key in self.values["sweep"]:
            self.values["sweep"][key] = values
        else:
            for each in changed_by(inner, table, listed(self.values[table or "settings"])):
                each[inner] = values[0]

    def _all_located(self, values: Values) -> Values:
        return {key: self._located(key, value) for key, value in values.items()}

    def _located(self, key: str, value: object) -> object:
        """A file that the scenario names is beside it."""
        key = key.rpartition(".")[2]
        if (key in _FILES and not is_none(value)) or (
            key in _MAY_BE_FILES and _MAY_BE_FILES[key](value)
        ):
            found = os.path.normpath(self._folder / str(value).strip())
            return f"./{found}" if key == "chain" and not names_chain_file(found) else found
        return value


def _sections(entrants: list[Values]) -> dict[str, tuple[str, ...]]:
    knobs = [key for entrant in entrants for key in contender(entrant["name"]).knobs]
    return SECTIONS | {"options": (*SECTIONS["options"], *dict.fromkeys(knobs))}


def _entrants(given: object) -> list[Values]:
    if not 1 <= len(entries := split("protocols", given)) <= MAX_PROTOCOLS:
        raise InputError(f"protocols must name from 1 to {MAX_PROTOCOLS}")
    found: dict[str, Values] = {}
    for entry in entries:
        table = entry if isinstance(entry, dict) else {"name": entry}
        if (name := {plain(key): value for key, value in table.items()}.get("name")) is None:
            raise InputError('each table in protocols needs a name, such as name = "tls13"')
        adapter = contender(name := choose_protocol(name))
        with naming(f"protocol {name}"):
            options = spell(table, ("name", "label", *SECTIONS["options"], "state", *adapter.knobs))
        del options["name"]
        label = options.pop("label", None)
        if label is None:
            label = ", ".join([adapter.title, *(f"{k} {v}" for k, v in options.items())])
        if str(label) in found:
            raise InputError(f"two protocols have the label {label!r}. Give each its own")
        found[str(label)] = {"name": name, "label": str(label), "options": options}
    return list(found.values())


def _flow(given: object) -> Values:
    with naming("[flows]"):
        return spell_flow(_table("flows", given))


def _section(name: str, given: object, keys: Collection[str]) -> Values:
    homes = SECTIONS | {"": (*_HEAD, "protocols", *SECTIONS[""])}
    table = _table(name, given)
    for key in map(plain, table):
        if (
            name not in OTHERS
            and key not in keys
            and (home := [where for where in homes if key in homes[where]])
        ):
            place = f"under [{home[0]}]" if home[0] else "at the top, above the first [table]"
            raise InputError(f"{key} belongs {place}")
    if not name:
        return spell(table, keys)
    with naming(f"[{name}]"):
        return spell(table, keys)


def _table(name: str, given: object) -> Values:
    if not isinstance(given, dict):
        raise InputError(f"{name} is {given!r}, but must be a table: [{name}], with keys below it")
    return given


def _flattened(table: Values) -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{inner}", values) for inner, values in value.items())
        else:
            yield key, value


def _typed(value: object) -> object:
    """`--set` gives text, in which a number or a truth value is written as in TOML."""
    with suppress(ValueError):
        if isinstance(value, str) and re.fullmatch(r"[\w.+-]+", value):
            typed = tomllib.loads(f"value = {value.lower()}")["value"]
            return typed if isinstance(typed, int | float) else value
    return value

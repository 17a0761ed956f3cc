"""Running experiments and scenario files into folders."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from experiments import catalogue, scenarios
from experiments.config import InputError, choose, plugins
from experiments.config.errors import make_folder, within
from experiments.config.tables import plain, spell
from experiments.experiment import Control, Experiment, Row
from experiments.experiment.experiment import MAX_POINTS
from experiments.experiment.migration import migrate
from experiments.runner import provenance, store
from experiments.runner.job import Job
from experiments.runner.journal import Journal
from experiments.runner.overdue import limited
from experiments.runner.sweep import RunOptions, Sweep, complete

_DEFAULT_OUT = Path("results", "runs")
Settings = Mapping[str, object]


class _Run:
    """Making one checks all of its input, so that bad input costs no work."""

    def __init__(
        self, name: str, quick: bool, settings: Settings, options: RunOptions, variant: str = ""
    ) -> None:
        experiment: Experiment[Any]
        if catalogue.names_file(name):
            parameters = scenarios.read(Path(name), quick, settings)
            self.name = Path(name).stem
            kind = scenarios.NAME
            experiment = scenarios.experiment(parameters)
        else:
            name = kind = catalogue.choose_experiment(name)
            self.name = name.replace(":", "-")
            experiment = catalogue.experiment(name)
            changed = experiment.variants.get(variant)
            parameters = experiment.configure(quick, migrate(name, settings, ()), changed)
            if changed:
                self.name += f", {variant}"
                quick, settings = False, parameters.written()  # what replays it
        self.points = experiment.points(parameters)
        within("the number of points", len(self.points), 1, MAX_POINTS)
        described = store.describe_run(kind, parameters)
        self._sources = provenance.plugin_sources(described)
        if options.scheduler and any(
            n.startswith("__main__:") for n in provenance.named(described)
        ):
            raise InputError("a cluster cannot import from __main__: put the plug-in in a module")
        self.figures = list(experiment.figures)
        self.manifest = store.make_manifest(described, self._sources)
        self.identity = sha256(repr(provenance.identity(self.manifest)).encode()).hexdigest()
        self.job = Job(experiment.measure, parameters)
        self._replay = _replay_command(name, quick, settings)
        self._variants = {
            key: _Run(name, quick, settings, options, key)
            for key, each in experiment.variants.items()
            if not variant and (isinstance(each, Control) or not quick)
        }

    def with_variants(self, place: str = "") -> dict[str, "_Run"]:
        """By their places, if this one's is `place`."""
        inside = {str(Path(place, store.VARIANTS, key)): run for key, run in self._variants.items()}
        return {place: self} | inside

    def begin(self, folder: Path) -> Sweep:
        """An earlier table stays, under its own manifest, until this one is whole."""
        journal = Journal(folder, self.identity, self.job.variant, self.points)
        if not (folder / store.TABLE).exists():
            store.write_json(folder / store.MANIFEST, self.manifest)
        return Sweep(self.name, self.job, journal, self._sources)

    def end(self, folder: Path, journal: Journal) -> None:
        journal.archive()
        store.write_table(folder, self.manifest, partial(journal.rows, self._replay))


@contextmanager
def run(
    name: str, quick: bool, settings: Settings, options: RunOptions, out: Path | None
) -> Iterator[tuple[Path, str]]:
    """The folder, which has its table and is locked meanwhile, and the experiment's name."""
    plugins.forget()
    only = _Run(name, quick, settings, options)
    runs = only.with_variants()
    with _claim(out, _default_name(only.name, quick, settings), runs) as folder:
        _measure(runs, folder, options)
        yield folder, only.manifest["experiment"]


def replay(
    name: str, quick: bool, settings: Settings, options: RunOptions, number: int
) -> list[Row]:
    """One point in this process, storing nothing and catching nothing."""
    plugins.forget()
    only = _Run(name, quick, settings, options)
    point = only.points[within("replay", number, 0, len(only.points) - 1)]
    with limited(options.time_limit):
        return [point | row for row in only.job.rows(point)]


@contextmanager
def reproduce(
    papers: Sequence[str], quick: bool, settings: Settings, options: RunOptions, out: Path | None
) -> Iterator[list[Path]]:
    """Each one's folder, locked meanwhile. A setting goes to those that have such a parameter."""
    plugins.forget()
    chosen = sorted({choose("paper", paper, catalogue.GROUPS) for paper in papers})
    names = [name for paper in chosen or catalogue.GROUPS for name in catalogue.GROUPS[paper]]
    fields = {name: catalogue.experiment(name).parameters.readers() for name in names}
    known = dict.fromkeys(field for found in fields.values() for field in found)
    runs: dict[str, _Run] = {}
    for name in names:
        every = spell(migrate(name, settings, known), known, "parameter")
        own = {key: value for key, value in every.items() if key in fields[name]}
        runs |= _Run(name, quick, own, options).with_variants(name)
    with _claim(out, _default_name("-".join(chosen) or "all", quick, settings), runs) as folder:
        _measure(runs, folder, options)
        yield [folder / name for name in names]


def _measure(runs: Mapping[str, _Run], folder: Path, options: RunOptions) -> None:
    sweeps = [each.begin(folder / place) for place, each in runs.items()]
    with closing(complete(sweeps, options)) as journals:
        for (place, each), journal in zip(runs.items(), journals, strict=True):
            each.end(folder / place, journal)


@contextmanager
def _claim(out: Path | None, default: str, runs: Mapping[str, _Run]) -> Iterator[Path]:
    """The folder for these runs, each at its place inside. Nothing else there is overwritten."""

    def conflicts(folder: Path) -> list[str]:
        found = [store.conflict(folder / at, r.manifest, r.figures) for at, r in runs.items()]
        return list(filter(None, [*found, None if "" in runs else _conflict_above(folder)]))

    def check(folder: Path) -> None:
        if found := conflicts(folder):
            raise InputError(f"{found[0]}. Choose another --out, or remove it")

    if out is None:
        mark = sha256(repr([each.identity for each in runs.values()]).encode())
        usual = _DEFAULT_OUT / default
        marked = _DEFAULT_OUT / f"{default}-{mark.hexdigest()[:8]}"
        out = marked if marked.exists() or conflicts(usual) else usual
    check(out)
    for place in runs:
        make_folder("out", out / place)
    with store.locked(out / place for place in ("", *runs)):
        check(out)  # another command may have come and gone since
        yield out


def _conflict_above(folder: Path) -> str | None:
    """What keeps a folder from holding runs, with their joint scorecard and report."""
    if (folder / store.MANIFEST).exists():
        return f"{folder} holds a different run"
    if (folder / store.REPORT).exists() and not store.has_report(folder):
        return f"{folder / store.REPORT} would be overwritten"
    if (folder / store.SCORECARD).exists() and not any(folder.glob(f"*/{store.MANIFEST}")):
        return f"{folder / store.SCORECARD} would be overwritten"
    return None


def _default_name(name: str, quick: bool, settings: Settings) -> str:
    fixed = sorted(item for item in settings.items() if plain(item[0]) not in provenance.ADJUSTABLE)
    changes = sha256(repr(fixed).encode()).hexdigest()[:8] if fixed else ""
    return "-".join(filter(None, [name.strip(".") or "run", "quick" if quick else "", changes]))


def _replay_command(name: str, quick: bool, settings: Settings) -> str:
    words = ["firstflight", "run", name, *["--quick"] * quick]
    for key, value in settings.items():
        values = value if isinstance(value, list | tuple) else [value]
        words += ["--set", f"{key}={','.join(map(scenarios.written, values))}"]
    return shlex.join([*words, "--replay"])

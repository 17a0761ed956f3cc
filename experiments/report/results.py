"""A stored run. All but its manifest and table is worked out from those two.

Stored data never runs code: a plug-in is imported only if the caller names it.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from matplotlib.figure import Figure
from pandas import DataFrame, Series
from PIL import Image

from experiments import catalogue, scenarios
from experiments import plotting as plot
from experiments.config import InputError, parse, plugins
from experiments.config.errors import make_folder
from experiments.experiment import Claim, Experiment
from experiments.experiment.migration import migrate
from experiments.report import html
from experiments.runner import store, workers
from experiments.runner.job import DIED, OVERDUE

T = TypeVar("T")
_FOR_PAPER = "paper"  # the folder, inside a run's
_SHOWN_ROWS = 1000  # of a table that stands in for its summary


@dataclass(frozen=True, repr=False)
class Result:
    folder: Path
    manifest: store.Manifest
    table: DataFrame
    experiment: str | None = None
    """The name that the caller gave for it, and so trusts."""

    @classmethod
    def load(cls, folder: Path, experiment: str | None = None) -> "Result":
        result = cls(folder, store.read_manifest(folder), store.read_table(folder), experiment)
        store.check_table(folder, result.manifest)
        return result

    @property
    def name(self) -> str:
        return str(self.manifest.get("experiment"))

    @property
    def foreign(self) -> bool:
        """Whether only a plug-in that we may not import could draw it."""
        return not self.experiment and self.name not in (*catalogue.EXPERIMENTS, scenarios.NAME)

    @property
    def title(self) -> str:
        is_scenario = self.name == scenarios.NAME
        return str(self.manifest["parameters"]["title"]) if is_scenario else self.name

    @property
    def about(self) -> str:
        if self.foreign:
            return (
                f"{self.folder} is a run of the plug-in {self.name!r}, which is imported only if "
                "you name it. If you trust it, draw it again with plot --experiment MODULE:OBJECT"
            )
        about = catalogue.EXPERIMENTS.get(self.name, ("", ""))[1]
        changes = "; ".join(f"{key} = {value}" for key, value in self.changes.items())
        return f"{about}. Run with {changes}" if changes else about

    @cached_property
    def broken(self) -> DataFrame:
        """The rows of points that raised, or whose measurement is missing."""
        table = self.table
        return table[table["replay"].notna()] if "replay" in table else table[:0]

    @property
    def warning(self) -> str:
        fate = "count as failures" if self._counts_broken else "are left out"
        kinds = {
            f"are of points that broke, and {fate}": self.broken[~self._missing],
            "are missing measurements, not failures, and are left out": self.broken[self._missing],
        }
        own = [
            f"{len(rows):,} of {len(self.table):,} rows {what}. The first: "
            f"{rows['reason'].iloc[0]}. To see it again: {rows['replay'].iloc[0]}"
            for what, rows in kinds.items()
            if not rows.empty
        ]
        others = [f"In {name}, {run.warning}" for name, run in self.variants.items() if run.warning]
        return "\n".join(own + others)

    @cached_property
    def variants(self) -> dict[str, "Result"]:
        """The finished runs of its controls and other variants, by name."""
        names = () if self.foreign or self.name == scenarios.NAME else self._experiment.variants
        folders = {name: self.folder / store.VARIANTS / name for name in names}
        return {
            name: Result.load(folder, self.experiment)
            for name, folder in folders.items()
            if (folder / store.TABLE).exists()
        }

    @cached_property
    def changes(self) -> dict[str, object]:
        """The parameters in which one of our experiments was not run as in the reference run."""
        if self.name not in catalogue.EXPERIMENTS or plugins.is_plugin(self.experiment):
            return {}
        usual = self._experiment.configure(False, {}).model_dump(mode="json")
        stored = self.manifest.get("parameters", {})
        used = {"seed": self.manifest.get("seed"), **migrate(self.name, stored, usual)}
        if "chain" in usual:
            used.setdefault("chain", "minimal")  # the only one, before it was a parameter
        return {key: value for key, value in used.items() if value != usual.get(key)}

    @cached_property
    def summary(self) -> DataFrame:
        found = self.table if self.foreign else self._apply(self._experiment.summary)
        return DataFrame() if found is None else found

    @cached_property
    def claims(self) -> list[Claim]:
        """None is judged on a table with holes in it."""
        if self.foreign:
            return store.read_scorecard(self.folder)
        found = list(self._apply(self._experiment.claims) or ()) if self.broken.empty else []
        for name, run in self.variants.items():
            variant = self._experiment.variants[name]
            there = {claim.id: claim for claim in run.claims if claim.id in variant.claims}
            found = [variant.add_to(c, there[c.id]) if c.id in there else c for c in found]
        return found

    @cached_property
    def figures(self) -> dict[str, Figure]:
        drawn: Mapping[str, Figure | None]
        if self.foreign:
            drawn = {path.stem: _picture(path) for path in self.pictures}
        else:
            drawn = {name: self._figure(name) for name in self._experiment.figures}
        return {name: plot.shown(figure) for name, figure in drawn.items() if figure}

    @property
    def pictures(self) -> list[Path]:
        return sorted(self.folder.glob("[!.]*.png"))  # a draft starts with a dot

    @property
    def captions(self) -> dict[str, str]:
        """What to see in each figure, by its name."""
        figures = {} if self.foreign else self._experiment.figures
        return {name: plot.caption_of(draw) for name, draw in figures.items()}

    def draw(self, jobs: int = 1, style: plot.Style = plot.Style()) -> list[Path]:
        """Write each figure as PNG and PDF. None is kept: a whole folder's would fill memory."""
        folder = self.folder
        if style.width:
            make_folder("style", folder := folder / _FOR_PAPER)
            if (folder / store.MANIFEST).exists():
                raise InputError(f"{folder} is another run's folder, so it cannot take the figures")
        bare = replace(self)  # without what is cached, some of which cannot be pickled
        save = partial(bare._save, folder, style)
        return list(chain(*workers.each(save, list(self._experiment.figures), jobs)))

    def present(self, jobs: int = 1) -> None:
        """Store the figures and the scorecard."""
        self.draw(jobs)
        store.write_scorecard(self.folder, self.claims)

    def html(self, pictures: Mapping[str, bytes]) -> str:
        remarks = [self.about, self.warning]
        summary = self.summary[: _SHOWN_ROWS if self.foreign else None]
        figures = [(name, png, self.captions.get(name, "")) for name, png in pictures.items()]
        return html.section(self.folder.name, self.title, remarks, figures, self.claims, summary)

    def __repr__(self) -> str:
        return f"<Result {self.title!r}: {len(self.table):,} rows in {self.folder}>"

    def _repr_html_(self) -> str:
        return self.html({name: plot.png(figure) for name, figure in self.figures.items()})

    @property
    def _counts_broken(self) -> bool:
        return not self.foreign and self._experiment.counts_broken

    @cached_property
    def _experiment(self) -> Experiment[Any]:
        if self.experiment and plugins.is_plugin(self.experiment):
            return catalogue.experiment(self.experiment)
        if self.name == scenarios.NAME:
            with self._sealed():
                plan = parse(scenarios.Plan, self.manifest.get("parameters", {}))
                return scenarios.experiment(plan)
        # Not by `catalogue.experiment`, which puts the current folder on Python's path.
        found: Experiment[Any] = import_module(catalogue.EXPERIMENTS[self.name][0]).EXPERIMENT
        return found

    @cached_property
    def _missing(self) -> "Series[bool]":
        """Of the broken rows. By the reason, since format 1 may call these `failed` too."""
        reasons = self.broken.get("reason", Series(index=self.broken.index))
        return reasons.astype(str).str.startswith((DIED, OVERDUE)).astype(bool)

    @cached_property
    def _usable(self) -> DataFrame:
        if self.broken.empty:
            return self.table
        if not self._counts_broken:
            return store.read_table(self.folder, without=self.broken.index)
        table = self.table.copy()
        table.loc[self.broken.index[self._missing], "status"] = "missing"
        return table

    def _sealed(self) -> AbstractContextManager[None]:
        """Our views look up the names in a table, and any of those could be `module:object`."""
        return nullcontext() if self.experiment else plugins.refused(self.folder)

    def _figure(self, name: str) -> Figure | None:
        with plot.styled():
            figure = self._apply(self._experiment.figures[name])
            if figure and (left_out := len(self.table) - len(self._usable)):
                note = f"{left_out:,} points broke or are missing, and are left out"
                figure.suptitle(f"{figure.get_suptitle()}\n{note}".strip())
        return figure and plot.captioned(figure, self.captions[name])

    def _save(self, folder: Path, style: plot.Style, name: str) -> list[Path]:
        paths = [folder / (name + suffix) for suffix in store.FIGURE_FORMATS]
        if not (figure := self._figure(name)):
            for path in paths:
                path.unlink(missing_ok=True)  # it would be of an earlier table
            return []
        return style.save(figure, *paths)

    def _apply(self, view: Callable[[DataFrame], T]) -> T | None:
        try:
            with self._sealed():
                return view(self._usable)
        except (LookupError, TypeError, ValueError) as error:
            if not self.broken.empty:
                return None
            if plugins.is_plugin(self.experiment) or isinstance(error, InputError):
                raise  # a plug-in's author needs the traceback
            raise InputError(
                f"{self.folder / store.TABLE} is not as a run wrote it: {error!r}"
            ) from error


def plug_in(experiment: str | None) -> str | None:
    if experiment is not None and not plugins.is_plugin(experiment):
        raise InputError(f"experiment is {experiment!r}: name a plug-in, as module:object")
    return experiment and experiment.strip()


def _picture(path: Path) -> Figure:
    figure, axes = plot.panel("")
    axes.set_axis_off()
    with Image.open(path, formats=["PNG"]) as image:
        figure.set_size_inches(image.width / 150, image.height / 150)
        axes.imshow(image.convert("RGB"))
    return figure


def find_all(folder: Path) -> list[Path]:
    """The run in a folder, or the finished ones in the folders inside it."""
    inside = sorted(path.parent for path in folder.glob(f"*/{store.TABLE}"))
    return [folder] if (folder / store.MANIFEST).exists() or not inside else inside


def load_all(folder: Path) -> list[Result]:
    return [Result.load(path) for path in find_all(folder)]

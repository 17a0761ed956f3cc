"""Running experiments into folders, and reading those folders back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from pandas import DataFrame

from experiments import catalogue
from experiments.harness import store, style
from experiments.harness.claims import Claim
from experiments.harness.errors import InputError, choose
from experiments.harness.sweep import count_jobs, sweep

_DEFAULT_OUT = Path("results", "runs")
Settings = Mapping[str, object]


@dataclass(frozen=True)
class Result:
    """A run's folder. All but the manifest is worked out from the stored table."""

    folder: Path
    manifest: store.Manifest
    table: DataFrame
    summary: DataFrame
    claims: list[Claim]

    @classmethod
    def load(cls, folder: Path) -> "Result":
        manifest, table = store.read_manifest(folder), store.read_table(folder)
        experiment = catalogue.experiment(str(manifest.get("experiment")))
        try:
            summary, claims = experiment.summary(table), list(experiment.claims(table))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{folder / store.TABLE} is not as a run wrote it: {error!r}"
            ) from None
        return cls(folder, manifest, table, summary, claims)

    def draw(self) -> list[Path]:
        """Write each figure as PNG and PDF."""
        paths = []
        for name, draw in catalogue.experiment(self.manifest["experiment"]).figures.items():
            with style.styled():
                figure = draw(self.table)
            for suffix in (".png", ".pdf"):
                paths.append(self.folder / (name + suffix))
                style.save(figure, paths[-1])
        return paths


class _Plan:
    """Making one checks its input and its folder, so that bad input costs no work."""

    def __init__(self, name: str, quick: bool, settings: Settings, folder: Path) -> None:
        self._name, self._folder = name, folder
        self._experiment = catalogue.experiment(name)
        self._parameters = self._experiment.configure(quick, settings)
        self._manifest = store.make_manifest(name, self._parameters)
        store.claim_folder(folder, self._manifest)

    def run(self, jobs: int) -> Result:
        rows = sweep(self._name, self._experiment, self._parameters, jobs)
        store.write(self._folder, self._manifest, rows)
        result = Result.load(self._folder)
        result.draw()
        store.write_scorecard(self._folder, result.claims)
        return result


def run(name: str, quick: bool, settings: Settings, jobs: int | None, out: Path | None) -> Result:
    name, workers = choose("experiment", name, catalogue.EXPERIMENTS), count_jobs(jobs)
    return _Plan(name, quick, settings, out or _default_folder(name, quick, settings)).run(workers)


def reproduce(
    papers: Sequence[str], quick: bool, settings: Settings, jobs: int | None, out: Path | None
) -> list[Result]:
    """Each setting goes to the experiments that have such a parameter."""
    chosen = sorted({choose("paper", paper, catalogue.PAPERS) for paper in papers})
    names = [name for paper in chosen or catalogue.PAPERS for name in catalogue.PAPERS[paper]]
    fields = {name: catalogue.experiment(name).parameters.model_fields for name in names}
    known = dict.fromkeys(field for found in fields.values() for field in found)
    settings = {choose("parameter", k.replace("-", "_"), known): v for k, v in settings.items()}
    out, workers = (
        out or _default_folder("-".join(chosen) or "all", quick, settings),
        count_jobs(jobs),
    )
    plans = [
        _Plan(name, quick, {k: v for k, v in settings.items() if k in fields[name]}, out / name)
        for name in names
    ]
    results = [plan.run(workers) for plan in plans]
    # From every run in the folder, so that one paper's run does not erase another's rows.
    store.write_scorecard(out, [claim for result in load_all(out) for claim in result.claims])
    return results


def load_all(folder: Path) -> list[Result]:
    """The run in a folder, or those in the folders inside it."""
    inside = sorted(path.parent for path in folder.glob(f"*/{store.MANIFEST}"))
    whole = (folder / store.MANIFEST).exists() or not inside
    return [Result.load(path) for path in ([folder] if whole else inside)]


def _default_folder(name: str, quick: bool, settings: Settings) -> Path:
    changes = sha256(repr(sorted(settings.items())).encode()).hexdigest()[:8] if settings else ""
    return _DEFAULT_OUT / "-".join(filter(None, [name, "quick" if quick else "", changes]))

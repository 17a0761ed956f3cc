"""A summary as it is printed, and as a file for a paper. Its words are users', and stay text."""

import re
from collections.abc import Iterable, Sequence
from math import inf, isfinite, isnan
from pathlib import Path

from pandas import DataFrame

from experiments.config import InputError, files
from experiments.config.errors import make_folder
from experiments.experiment.stats import ENDS, Estimate
from experiments.runner import store

_MOST_DIGITS = 6
_WIDE = 10_000  # times the last digit
_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {letter: f"{{{letter}}}" for letter in "[*"}  # which `\\` would take for its own
    | {letter: f"${letter}$" for letter in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {'"': r"\texttt{\char34}", "`": r"\textasciigrave{}", "∞": r"$\infty$"}
    | {"≤": r"$\leq$", "≥": r"$\geq$", "≈": r"$\approx$", "−": "$-$", "μ": "µ"}
)


def cells(summary: DataFrame) -> DataFrame:
    """All as text, with each interval in its value's cell."""
    shown = summary.astype(object).fillna("-").map(str).rename(columns=str)
    for name in _estimated(summary):
        ends = [name + end for end in ENDS]
        numbers = summary[[name, *ends]].astype(float).to_numpy().tolist()
        shown[name] = [
            Estimate(inf if isnan(value) else value, low, high).show(digits)
            for (value, low, high), digits in zip(numbers, _decimals(numbers), strict=True)
        ]
        shown = shown.drop(columns=ends)
    return shown


def worded(summary: DataFrame) -> list[int]:
    """Which columns of `cells` are not numbers."""
    ends = [name + end for name in _estimated(summary) for end in ENDS]
    kinds = summary.drop(columns=ends).infer_objects().dtypes
    return [index for index, kind in enumerate(kinds) if kind.kind not in "iuf"]


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"table is {str(path)!r}: its name must end in {', '.join(_WRITERS)}")
    if path.name.lower() == store.TABLE and path.with_name(store.MANIFEST).exists():
        raise InputError(f"table is {str(path)!r}, which holds a run's trials. Give another name")
    make_folder("table", path.parent)


def save(summary: DataFrame, path: Path) -> Path:
    check_destination(path)
    if any(summary.index.names):  # as after a `groupby`
        summary = summary.reset_index()
    files.write_text(path, _WRITERS[path.suffix.lower()](summary))
    return path


def pipes(headers: Sequence[str], rows: Iterable[Iterable[str]]) -> list[str]:
    """The lines of a table in Markdown."""
    lines = [f"| {' | '.join(map(literal, row))} |" for row in (headers, *rows)]
    return [lines[0], "|---" * len(headers) + "|", *lines[1:]]


def literal(text: str) -> str:
    """For Markdown."""
    return re.sub(r"[\\`*_\[\]<>|$&~]", r"\\\g<0>", " ".join(text.split()))


def _markdown(summary: DataFrame) -> str:
    shown = cells(summary)
    return "\n".join(pipes(list(shown.columns), shown.to_numpy())) + "\n"


def _latex(summary: DataFrame) -> str:
    shown, words = cells(summary), worded(summary)

    def cell(text: str, is_number: bool) -> str:
        text = " ".join(text.split()).translate(_LATEX)
        return re.sub(r"-(?=[\d$])", "$-$", text) if is_number else re.sub("-(?=-)", "-{}", text)

    def line(row: Iterable[str], numbers: Sequence[int] = ()) -> str:
        return " & ".join(cell(text, index in numbers) for index, text in enumerate(row)) + r" \\"

    numbers = [index for index in range(shown.shape[1]) if index not in words]
    sides = "".join("r" if index in numbers else "l" for index in range(shown.shape[1]))
    head = [r"% Needs \usepackage{booktabs}"]
    head += [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", line(shown.columns), r"\midrule"]
    body = [line(row, numbers) for row in shown.to_numpy()]
    return "\n".join([*head, *body, r"\bottomrule", r"\end{tabular}", ""])


def _csv(summary: DataFrame) -> str:
    """Numbers stay numbers, so an interval keeps its two columns."""

    def inert(cell: object) -> object:
        is_formula = isinstance(cell, str) and re.match(r"\s*[=+@-].", cell, re.DOTALL)
        return f"'{cell}" if is_formula else cell

    safe = summary.astype(object).map(inert).rename(columns=inert)
    return safe.to_csv(index=False, lineterminator="\n")


def _estimated(summary: DataFrame) -> list[str]:
    return [str(name) for name in summary if all(f"{name}{end}" in summary for end in ENDS)]


def _decimals(rows: list[list[float]]) -> list[int]:
    """The same for all, unless the column was rounded to two figures and spans many more."""
    finite = [set(filter(isfinite, row)) for row in rows]
    every = set[float]().union(*finite)
    digits = _digits(every)
    is_wide = max(map(abs, every), default=0) * 10**digits >= _WIDE
    if is_wide and all(float(f"{number:.2g}") == number for number in every):
        return [*map(_digits, finite)]
    return [digits] * len(rows)


def _digits(numbers: set[float]) -> int:
    """To which they were rounded."""
    exact = (d for d in range(_MOST_DIGITS) if all(round(n, d) == n for n in numbers))
    return next(exact, _MOST_DIGITS)


_WRITERS = {".tex": _latex, ".md": _markdown, ".csv": _csv}

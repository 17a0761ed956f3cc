"""Writes results/README.md from results/paper. `make results` runs it."""

from pathlib import Path

from experiments.harness import report
from experiments.harness.results import load_all

if __name__ == "__main__":
    base = Path("results")
    (base / "README.md").write_text(report.markdown(load_all(base / "paper"), base), "utf-8")

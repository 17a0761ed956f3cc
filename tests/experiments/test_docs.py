"""What the docs tell a reader to type is typed here."""

import re

import pytest

from experiments.catalogue import EXPERIMENTS
from tests.support import ROOT, Pair

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TEXT = "\n".join(page.read_text("utf-8") for page in PAGES)
COMMANDS = re.findall(r"(?m)(?:^|`)firstflight ((?:compare|trace [a-z]|list)[^`#\n\[]*)", TEXT)


@pytest.mark.parametrize("line", sorted(set(COMMANDS)))
def test_every_comparison_in_the_docs_runs(command, line):
    assert command(line)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda page: page.name
)
def test_every_python_example_in_the_docs_runs(command, capsys, page):
    """A page's examples share their names, and each is given a `host`."""
    names = {}
    for code in re.findall(r"(?s)```python\n(.*?)```", page.read_text("utf-8")):
        host = names["host"] = Pair().server
        exec(code, names)
        assert capsys.readouterr().out or host.tcp.listeners


def test_every_link_and_experiment_in_the_docs_exists():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
    assert set(re.findall(r"firstflight run ([a-z][\w-]+)", TEXT)) <= EXPERIMENTS.keys()

"""What the docs tell a reader to save and to type is saved and typed here."""

import re
import shlex

import pytest

import experiments
from experiments import kit
from experiments.catalogue import EXPERIMENTS
from experiments.contenders import NAMES, contender
from tests.support import CHEAP_COMMAND, PYTHON_EXAMPLE, ROOT, Pair, save_examples

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TEXT = "\n".join(page.read_text("utf-8") for page in PAGES)


@pytest.mark.parametrize("line", sorted(set(CHEAP_COMMAND.findall(TEXT))))
def test_every_command_runs(command, tmp_path, line):
    save_examples(tmp_path)
    output = command(line.replace("run experiments/", f"run {shlex.quote(str(ROOT))}/experiments/"))
    assert output and "broke" not in output


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if PYTHON_EXAMPLE.search(p.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_every_python_example_runs(command, capsys, tmp_path, page):
    """A page's examples share their names, and each is given a `host`."""
    save_examples(tmp_path)
    names = {}
    for code in PYTHON_EXAMPLE.findall(page.read_text("utf-8")):
        host = names["host"] = Pair().server
        exec(code, names)
        assert capsys.readouterr().out or host.tcp.listeners


def test_every_link_and_experiment_exists():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
    assert set(re.findall(r"firstflight run ([a-z][\w-]+)[\s`]", TEXT)) <= EXPERIMENTS.keys()


def anchors(page):
    """As GitHub makes them from the headings."""
    prose = re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_anchor_exists(page):
    links = re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text("utf-8"))
    assert [(f, a) for f, a in links if a not in anchors(page.parent / (f or page.name))] == []


def test_every_protocol_s_option_is_described():
    options = {key for name in NAMES for key in contender(name).knobs}
    assert [key for key in options if f"`{key}" not in TEXT.replace("-", "_")] == []


def test_the_python_page_names_the_whole_api():
    page = (ROOT / "docs/python.md").read_text("utf-8")
    assert [n for n in experiments.__all__ + kit.__all__ if not re.search(rf"`{n}\b", page)] == []

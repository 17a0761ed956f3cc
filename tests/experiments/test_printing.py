"""Figures and tables for a paper. Poppler and LaTeX read them, where they are installed."""

import csv
import json
import re
import shutil
import subprocess
from itertools import combinations
from math import inf, nan
from pathlib import Path

import pytest
from pandas import DataFrame

import experiments
from experiments import catalogue
from experiments import plotting as plot
from experiments.experiment import Claim, Estimate
from experiments.experiment.stats import ENDS
from experiments.plotting import column, lettering
from experiments.report import pages
from tests.support import ROOT

REFERENCE = ROOT / "results/paper"
HOSTILE = r'[a] 5% & $x_1^2$ #{~} \input{f} <b>|"q"--`'
SUMMARY = DataFrame(
    [
        {"label_1": HOSTILE} | Estimate(-1.25, -inf, 3).columns("gap ms"),
        {"label_1": "=1+1"} | Estimate(nan, 2.5, inf).columns("gap ms"),
    ]
)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def output(*words, **more):
    return subprocess.run(words, capture_output=True, text=True, check=True, **more).stdout


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """Two panels, a log scale, intervals and a legend."""
    folder = shutil.copytree(REFERENCE / "mctiny-latency", tmp_path_factory.mktemp("a") / "run")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    paths = experiments.plot(folder, style="paper")
    assert all(path.read_bytes() == data for path, data in before.items())
    return {path.name: path for path in paths}


def test_a_paper_s_figure_is_a_column_wide_and_its_title_is_in_the_caption(printed):
    assert {path.parent.name for path in printed.values()} == {"paper"}
    pdf = printed["latency.pdf"].read_bytes()
    assert float(re.search(rb"/MediaBox \[ 0 0 (\S+)", pdf)[1]) == pytest.approx(3.33 * 72)
    assert b"/Type3" not in pdf and b"/FontFile2" in pdf
    caption = printed["latency.caption.txt"].read_text("utf-8")
    assert caption.startswith("The time to agree a key, at 100 Mbit/s. Without loss the time")


@needs("pdffonts")
def test_poppler_finds_embedded_fonts_of_seven_points_and_no_word_cut_off_or_on_another(printed):
    pdf = printed["latency.pdf"]
    fonts = output("pdffonts", pdf).splitlines()[2:]
    assert fonts and all(re.search(r"TrueType +\S+ +yes", font) for font in fonts)
    spec = output("pdftohtml", "-xml", "-stdout", "-zoom", "1", pdf)
    assert min(map(int, re.findall(r'<fontspec id="\d+" size="(\d+)"', spec))) >= 7
    page = output("pdftotext", "-bbox", pdf, "-")
    assert "Loss" in page and "agree" not in page
    words = re.findall(r'xMin="(\S+)" yMin="(\S+)" xMax="(\S+)" yMax="(\S+)"', page)
    boxes = [(float(a) + 2, float(b) + 2, float(c) - 2, float(d) - 2) for a, b, c, d in words]
    assert all(left >= 0 and right <= 3.33 * 72 for left, _, right, _ in boxes)
    for one, other in combinations(boxes, 2):
        assert any(one[i + 2] <= other[i] or other[i + 2] <= one[i] for i in (0, 1))


@pytest.mark.parametrize("name", ["tcpcrypt-session-id", "minion-latency-tax"])
def test_long_names_and_ticks_that_change_with_the_height_fit(name):
    for figure in experiments.load(REFERENCE / name).figures.values():
        fitted = column.fitted(figure, 3.33)
        assert list(lettering.collisions(fitted)) == [] and fitted.get_figheight() < 9
        assert min(text.get_fontsize() for text in lettering.drawn(fitted)) >= 7


@plot.styled()
def three_panels():
    figure, panels = plot.panels("A title", 1, 3, sharey=True)
    for axes in panels:
        for index, shade in enumerate(plot.PALETTE[:3]):
            axes.plot([0, 1], [0, index], color=shade, label=f"line {index}")
    panels[0].set_ylabel("Shared")
    return plot.legend(figure)


def test_panels_go_below_one_another_with_their_labels_and_lines_differ_without_colour():
    figure = three_panels()
    narrow, wide = column.fitted(figure, 3.33), column.fitted(figure, 7)
    assert [axes.get_ylabel() for axes in narrow.axes] == ["Shared"] * 3
    assert [axes.get_ylabel() for axes in wide.axes] == ["Shared", "", ""]
    dashes = [line.get_linestyle() for line in narrow.axes[2].lines]
    assert len(set(dashes)) == 3
    assert dashes == [key.get_linestyle() for key in narrow.legends[0].legend_handles]
    assert figure.get_suptitle() == "A title" and figure.axes[0].lines[1].get_linestyle() == "-"


def test_panels_that_share_their_time_keep_its_ticks_and_their_heights():
    figure = experiments.chart(experiments.events("tcp", response="50kB"), view="cwnd")
    window, _, queue = column.fitted(figure, 3.33).axes
    assert len(lettering.ticks(queue.xaxis)) >= 3
    assert window.bbox.height / queue.bbox.height == pytest.approx(2.4, rel=0.05)
    assert "in flight" in figure.get_label()


def test_lines_that_have_a_marker_only_at_their_end_get_dashes():
    with plot.styled():
        figure, axes = plot.panel("")
        for name in ("tls13", "quic"):
            axes.plot([0, 1, 2], markevery=[2], **plot.Look.of(name).style)
        plot.legend(figure)
    lines = column.fitted(figure, 3.33).axes[0].lines
    assert [(each.get_marker(), each.get_linestyle()) for each in lines] == [
        ("s", "-"),
        ("p", "--"),
    ]


def test_every_number_of_a_summary_has_its_interval_and_each_page_its_own_baseline(tmp_path):
    entries = [
        {
            "pageref": page,
            "startedDateTime": "2020-01-01T00:00:00Z",
            "time": 1,
            "request": {"method": "GET", "url": "https://a.example/"},
            "response": {"status": 200, "bodySize": size},
        }
        for page, size in (("small", 1000), ("large", 40_000))
    ]
    (file := tmp_path / "a.har").write_text(json.dumps({"log": {"entries": entries}}))
    trials = experiments.compare("tcp", "tls13", workload="page", file=file, loss="5%", trials=7)
    summary = experiments.summary(trials, baseline="tcp").set_index(["page", "protocol"])
    numbers = [name for name in summary.select_dtypes("number") if not name.endswith(ENDS)]
    assert "retransmissions" in numbers and all(name + ENDS[0] in summary for name in numbers)
    times = trials.pivot(index=["page", "trial"], columns="protocol", values="complete_s")
    gaps = 1000 * (times["tls13"] - times["tcp"]).groupby("page").median()
    found = summary["last byte less tcp ms"][:, "tls13"]
    assert len(found) == 2 and list(found) == pytest.approx(list(gaps), abs=0.01)


def test_a_long_title_at_a_panel_s_left_is_broken():
    figure, axes = plot.panel("")
    axes.set_title("A user's label may be as long as this, " * 3, loc="left")
    assert list(lettering.collisions(column.fitted(figure, 3.33))) == []


def test_a_protocol_that_did_not_run_has_no_counts():
    trials = experiments.compare("tcp", "mctiny", request="10kB", drop="down:12")
    assert experiments.summary(trials)["retransmissions"].isna().tolist() == [False, True]


def test_a_collision_is_noticed():
    figure, axes = plot.panel("")
    for place, words in ((0.5, "one"), (0.5, "two"), (9, "out")):
        axes.text(place, 0.5, words)
    assert list(lettering.collisions(figure)) == ["'out' is cut off", "'one' lies on 'two'"]


@pytest.mark.parametrize(("width", "inches"), [(7, 7), ("7 IN", 7), ("12.7cm", 5), ("289.08pt", 4)])
def test_a_width_has_any_unit(width, inches):
    assert plot.Style.of(None, width).width == pytest.approx(inches)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": "nan"}, "2.5 to 20 inches"),
        ({"width": "3,33"}, "2.5 to 20 inches"),
        ({"style": "screen", "width": 3}, "for the style paper"),
        ({"style": "papr"}, "unknown style"),
        ({"table": "run/a.xlsx"}, "must end in .tex, .md, .csv"),
        ({"table": "run/trials.csv"}, "holds a run's trials"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(
    options, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(REFERENCE / "minimalt-headers", Path("run"))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(experiments.InputError, match=message):
        experiments.plot(folder, **options)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_command_writes_a_table(command, tmp_path):
    shutil.copytree(REFERENCE / "minimalt-headers", tmp_path / "all/run")
    assert command("plot all/run --table out/t.MD").split()[-1] == "out/t.MD"
    assert "| minimalt | first header | 266 |" in (tmp_path / "out/t.MD").read_text("utf-8")
    with pytest.raises(experiments.InputError, match="table is of one run"):
        experiments.plot(tmp_path / "all", table=tmp_path / "t.md")


def test_markdown_has_an_interval_in_one_cell_and_csv_in_numbers(tmp_path):
    (markdown,), (numbers,) = (experiments.save(SUMMARY, tmp_path / n) for n in ("t.md", "t.csv"))
    lines = markdown.read_text("utf-8").splitlines()
    assert lines[2].endswith(r"\<b\>\|" + '"q"--\\` | -1.25 \\[-∞, 3.00\\] |')
    assert list(csv.reader(numbers.read_text("utf-8").splitlines()))[1:] == [
        [HOSTILE, "-1.25", "-inf", "3.0"],
        ["'=1+1", "", "2.5", "inf"],
    ]


def test_latex_has_no_command_of_a_user_s(tmp_path):
    text = experiments.save(SUMMARY, tmp_path / "t.tex")[0].read_text("utf-8")
    assert r"\input" not in text and r"5\% \& \$x\_1" in text and text.count(" & ") == 3


@needs("pdflatex")
@needs("pdftotext")
def test_latex_prints_a_user_s_text_as_it_was_typed(tmp_path):
    experiments.save(SUMMARY, tmp_path / "t.tex")
    head = r"\documentclass{article}\usepackage{booktabs}"
    (tmp_path / "a.tex").write_text(head + r"\begin{document}\input{t}\end{document}")
    output("pdflatex", "-halt-on-error", "a.tex", cwd=tmp_path, stdin=subprocess.DEVNULL)
    text = output("pdftotext", "-layout", "a.pdf", "-", cwd=tmp_path)
    assert all(part in text for part in ("[a] 5% &", r"\input{f}", "<b>|", "−1.25 [−∞, 3.00]"))


def test_every_figure_has_a_caption():
    for name in catalogue.EXPERIMENTS:
        experiment = catalogue.experiment(name)
        assert all(len(plot.caption_of(draw)) > 40 for draw in experiment.figures.values()), name


def test_the_report_has_each_caption_and_each_pair_of_values_on_a_line(tmp_path):
    result = experiments.load(REFERENCE / "minimalt-headers")
    result.claims.append(Claim("x.y", "shape", "It <holds>", {"gain": None}, "differs", ""))
    pages.write(tmp_path, [result])
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<figcaption>Bars are bytes counted on the wire." in page
    assert "<tr><td>first header</td><td>282</td><td>266</td></tr>" in page
    assert "It &lt;holds&gt;" in page and "<tr><td>gain</td><td></td><td>never</td></tr>" in page


def test_a_ladder_keeps_its_height_and_shortens_its_notes():
    fitted = column.fitted(experiments.chart(experiments.trace("tls13", response="1kB")), 3.33)
    assert list(lettering.collisions(fitted)) == []
    notes = [text.get_text() for text in fitted.axes[0].texts]
    assert "SYN" in notes and any(note.endswith("…") for note in notes)

import html
import json
import re

import numpy as np
import pytest
from matplotlib.figure import Figure

from lljax.report import compare, comparison_page, load_run, write_html


@pytest.fixture
def plotted(monkeypatch):
    """For each figure that is saved, each panel's lines as lists of (x, y)."""
    figures, savefig = [], Figure.savefig

    def record(figure, *args, **kwargs):
        figures.append([[line.get_xydata() for line in axes.lines] for axes in figure.axes])
        savefig(figure, *args, **kwargs)

    monkeypatch.setattr(Figure, "savefig", record)
    return figures


def table_rows(page):
    rows = re.findall(r"<tr>(.*?)</tr>", re.sub("</?strong>", "", page), re.DOTALL)
    return [re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row) for row in rows]


def write_log(folder, stage="D0", phase="train"):
    rows = [{"stage": stage, "phase": phase, "step": step, "loss": 20 / step} for step in (10, 20)]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_a_runs_page(make_run, plotted):
    folder = make_run()
    write_log(folder)
    assert str(write_html(folder)) == str(folder / "report.html")
    page = (folder / "report.html").read_text(encoding="utf-8")

    rows = table_rows(page)
    assert ["Forgetting", "30.0", "2.0"] in rows
    assert ["D1", "50.0", "70.0"] in rows  # The score matrix.
    assert ["Average", "12.5"] in rows  # Dev data.
    assert ["D0", "400", "1,200", "30", "50"] in rows
    assert "<code>007</code> Sort (relevant)" in page
    assert page.count("<svg") == 3
    assert not re.search(r'src=|href="[^#]|url\([^#]|<script|<\?xml', page)

    (by_corpus,), (average, forgetting, learning), (loss,) = plotted
    np.testing.assert_equal(by_corpus, [[(0, 80), (1, 50)], [(1, 70)]])
    np.testing.assert_equal(average, [[(0, 80), (1, 60)], [(0, 90), (1, 87)]])
    np.testing.assert_equal(forgetting, [[(0, np.nan), (1, 30)], [(0, np.nan), (1, 2)]])
    np.testing.assert_equal(learning, [[(0, 80), (1, 75)], [(0, 90), (1, 88)]])
    np.testing.assert_equal(loss, [[(10, 2), (20, 1)]])


def test_a_run_with_one_stage_and_nothing_to_score(make_run):
    absent = dict.fromkeys(["corpora", "skipped", "dev", "baselines", "examples"])
    page = write_html(make_run(stages=["D0"], matrix=[[None]], **absent)).read_text()
    assert table_rows(page)[:2] == [["Stage", "Hits@1"], ["D0", "-"]]
    assert "Training" not in page


def test_a_comparison_has_a_line_for_each_method(make_run, plotted):
    folders = [
        make_run("a"),
        make_run("b", [[60], [50, 50]], seed=1),
        make_run("c", [[80], [0, 90]], method="cl(Dn)"),
    ]
    page = comparison_page(compare(map(load_run, folders)))
    assert ["cl(Dn)", "1", "0.0", "90.0", "45.0", "80.0", "85.0", "62.5", "-80.0"] in table_rows(
        page
    )
    (average, _, _), (first, _) = plotted
    np.testing.assert_equal([line[:, 1] for line in first], [[70, 50], [80, 0], [90, 88]])
    np.testing.assert_equal([line[:, 1] for line in average], [[70, 55], [80, 45], [90, 87]])


@pytest.mark.filterwarnings("error::UserWarning")
def test_text_is_neither_html_nor_maths(make_run):
    text = r"_<b>$\x$&文"
    hit = {"id": text, "title": text + "!", "relevant": False}
    example = {"stage": text, "query": text, "relevant": [text], "retrieved": [hit]}
    names = {"method": text, "model": text, "stages": [text, "D1"], "skipped": {text: 1}}
    folder = make_run(examples=[example], **names)
    write_log(folder, stage=text, phase=text)
    page = write_html(folder).read_text()
    assert "<b>" not in page
    assert f"<h3>{text}: {text}</h3>" in html.unescape(page)
    legends = re.findall(r'<g id="legend_1">.*?</svg>', page, re.DOTALL)
    assert [f">{html.escape(text)}</text>" in legend for legend in legends] == [True] * 3

import csv
import io
import os

import pytest

from lljax import cli
from lljax.report import compare, load_run, to_csv, to_latex


def test_csv_has_a_row_for_each_score(make_run):
    folders = make_run("a"), make_run("b", [[80], [56, None]], seed=1)
    rows = list(csv.reader(io.StringIO(to_csv(compare(map(load_run, folders))))))
    assert ",".join(rows[0]) == "study,model,documents,method,metric,score,stage,mean,std,runs"
    assert ",".join(rows[2]) == "dsi,t5-small,400+100,cl(Un),hits@1,final,D1,70.0,,1"
    assert rows[4][5:8] == ["forgetting", "", "27.0"]
    assert float(rows[4][8]) == pytest.approx(18**0.5)
    assert rows[6][5:8] == ["average_incremental", "", "69.0"]  # The runs have 70 and 68.
    assert [row[3] for row in rows[1:]] == ["cl(Un)"] * 8 + ["BM25"] * 8


@pytest.mark.parametrize("name", ['=SUM(1,"2")', "+1", "-1", "@A1", " =1"])
def test_csv_names_are_not_formulas_and_negative_scores_stay_numbers(make_run, name):
    run = load_run(make_run(matrix=[[40], [50, 60]], method=name))
    row = list(csv.DictReader(io.StringIO(to_csv(compare([run])))))[3]
    assert (row["method"], row["mean"]) == (f"'{name}", "-10.0")


def test_latex(make_run):
    method = r"[a]_\b{$%&#^~}"
    folders = make_run("a", method=method), make_run("b", [[80], [56, 70]], method=method, seed=1)
    assert to_latex(compare(map(load_run, folders))).splitlines() == [
        r"\begin{table}",
        r"\centering",
        r"\caption{Hits@1 (\%): dsi, t5-small, 400 + 100 documents}",
        r"\begin{tabular}{lrrrrrrrr}",
        r"\toprule",
        r"Method & Runs & D0 & D1 & Average & Forgetting & Learning & Average incremental & BWT \\",
        r"\midrule",
        r"{[}a{]}\_\textbackslash{}b\{\$\%\&\#\textasciicircum{}\textasciitilde{}\} & 2 & "
        r"53.0 $\pm$ 4.2 & 70.0 $\pm$ 0.0 & 61.5 $\pm$ 2.1 & 27.0 $\pm$ 4.2 & 75.0 $\pm$ 0.0 & "
        r"70.8 $\pm$ 1.1 & -27.0 $\pm$ 4.2 \\",
        r"\midrule",
        r"BM25 & 2 & "
        r"\textbf{88.0 $\pm$ 0.0} & \textbf{86.0 $\pm$ 0.0} & \textbf{87.0 $\pm$ 0.0} & "
        r"\textbf{2.0 $\pm$ 0.0} & \textbf{88.0 $\pm$ 0.0} & \textbf{88.5 $\pm$ 0.0} & "
        r"\textbf{-2.0 $\pm$ 0.0} \\",
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]


@pytest.mark.parametrize(
    ("link", "exists"), [(os.symlink, False), (os.symlink, True), (os.link, True)]
)
def test_a_file_and_a_link_to_it_are_one_output(make_run, tmp_path, capsys, link, exists):
    file, other = tmp_path / "table", tmp_path / "link"
    if exists:
        file.write_text("mine")
    link(file, other)
    with pytest.raises(SystemExit):
        cli.main(["report", str(make_run()), f"--csv={file}", f"--latex={other}"])
    assert "a file each" in capsys.readouterr().err
    assert file.read_text() == "mine" if exists else not file.exists()

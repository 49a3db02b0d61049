import io
import os
import re
import subprocess
import sys

import pytest
from rich.console import Console

from lljax.metrics import summarize
from lljax.report import compare, load_run, print_comparisons, print_run


def printed(function, argument, encoding="utf-8"):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    function(argument, Console(file=stream, width=80, force_terminal=False))
    stream.seek(0)
    return stream.read()


def test_a_run_shows_scores_beside_bm25_and_then_examples(make_run):
    lines = [line for line in printed(print_run, make_run()).splitlines() if line.strip("─")]
    assert lines == [
        "cl(Un), t5-small, seed 0",
        "Skipped: empty documents (3)",
        "Final scores (%)",
        "Corpus               Hits@1  BM25",
        "D0                     50.0  88.0",
        "D1                     70.0  86.0",
        "Average                60.0  87.0",
        "Forgetting             30.0   2.0",
        "Learning               75.0  88.0",
        "Average incremental    70.0  88.5",
        "BWT                   -30.0  -2.0",
        "Example queries (* marks a relevant document)",
        "D1: sort an array",
        "    1. 3  Argsort",
        "  * 2. 007  Sort",
    ]


@pytest.mark.parametrize("options", [[], ["--csv", "/dev/stdout"]])
def test_a_reader_that_has_gone_ends_the_report_quietly(make_run, options):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-c", "from lljax.cli import main; main()", "report", make_run()]
    with open(writer, "w") as gone:
        ended = subprocess.run(command + options, stdout=gone, stderr=subprocess.PIPE, check=False)
    assert (ended.returncode, ended.stderr) == (141, b"")


def test_a_single_stage_has_no_summaries(make_run):
    absent = dict.fromkeys(["corpora", "skipped", "dev", "baselines", "examples", "model"])
    folder = make_run(stages=["mnist"], metrics={"accuracy": summarize([[97.26]])}, **absent)
    for output, table in [
        (printed(print_run, folder), "Stage Accuracy mnist 97.3"),
        (
            printed(print_comparisons, compare([load_run(folder)])),
            "Method Runs mnist cl(Un) 1 97.3",
        ),
    ]:
        assert output.replace("─", "").split("(%)")[1].split() == table.split()


@pytest.mark.parametrize(("encoding", "sign"), [("utf-8", "±"), ("ascii", "+-")])
def test_a_wide_table_is_split_and_loses_no_score(make_run, encoding, sign):
    stages = [f"D{index}" for index in range(12)]
    shared = {"stages": stages, "method": "méthode " * 12, "dev": None, "baselines": None}
    folders = [
        make_run(str(seed), [range(seed, seed + t + 1) for t in range(12)], seed=seed, **shared)
        for seed in (0, 2)
    ]
    output = printed(print_comparisons, compare(map(load_run, folders)), encoding)
    assert max(map(len, output.splitlines())) <= 80
    finals = re.findall(rf"([\d.]+) {re.escape(sign)} 1\.4", output)[:12]
    assert finals == [f"{index + 1}.0" for index in range(12)]


def test_markup_and_control_characters_stay_text(make_run):
    text = "[/b]:smile: \x1b[2J\x9b\r\n\ud800"
    hit = {"id": text, "title": None, "relevant": False}
    example = {"stage": "D1", "query": text, "relevant": [text], "retrieved": [hit]}
    output = printed(print_run, make_run(method=text, stages=[text, "D1"], examples=[example]))
    assert output.count("[/b]:smile: �[2J� �") == 5
    assert output.replace("\n", "").isprintable()

"""A run folder is not trained on another data set unasked, and never loses what it has stored."""

from dataclasses import replace
from pathlib import Path

import pytest

from lljax import Run, dsi, methods, pretraining, streams
from lljax import train as command
from lljax.continual import ClassificationStudy
from lljax.data import GeneratedCorpora
from lljax.data.questions import GeneratedDomains
from lljax.data.tasks import Benchmark, GeneratedTasks
from lljax.errors import UserError
from lljax.training import Budget

TEXTS = GeneratedTasks("text", examples=12).load().tasks
IMAGES = GeneratedTasks(tasks=4, examples=12).load().tasks
DOMAINS = GeneratedDomains().load().tasks
NEAREST = ClassificationStudy(None, "mlp", methods.NearestMean(), "class", hidden_sizes=[8])
STREAM = streams.StreamStudy(None, "random:tiny", steps=1, batch_size=4, score_dev=False)
PRUNING = pretraining.PruningStudy(
    None, "mlp", pretraining.RandomPruning(), [0], steps=1, batch_size=4, hidden_sizes=[]
)
CONTINUED = pretraining.ContinuedPretraining(None, "random:tiny", steps=1, max_length=12)
BRIEF = dsi.Training(Budget(1))
DSI = dsi.DsiStudy(
    None, "random:tiny", dsi.ThesisRecipe(), dsi.ContinualIndexing(), BRIEF, BRIEF, 8
)


def content(folder):
    files = [path for path in Path(folder).rglob("*") if path.is_file() and path.name != "lock"]
    return {path: path.read_bytes() for path in files}


def on(study, *tasks):
    return replace(study, tasks=Benchmark("mine", tasks))


def learn(folder, study, **settings):
    with Run(folder, **settings) as run:
        return study.run(run)


def go_on(folder, study):
    return learn(folder, study, accept_missing_data=True)["metrics"]["accuracy"]["matrix"]


def test_the_default_folder_of_own_tasks_refuses_another_data_set(tmp_path, monkeypatch, capsys):
    def run(task, *flags):
        (folder := Path(f"data_of_{task.name}", task.name)).mkdir(parents=True, exist_ok=True)
        rows = [f"{text},{task.classes[n]}" for text, n in zip(*task.train, strict=True)]
        (folder / "train.csv").write_text("\n".join(["text,label", *rows]))
        data = f"--gin.DATA_DIR={folder.parent}"
        command.main(["--gin_file=own_tasks.gin", "--gin.MODEL=random:tiny", data, *flags])

    monkeypatch.chdir(tmp_path)
    run(TEXTS[0])
    before = content("runs")
    with pytest.raises(SystemExit) as stop:
        run(TEXTS[1])
    assert stop.value.code == 2 and content("runs") == before
    flag = "--gin.Run.accept_missing_data=True"
    assert flag in capsys.readouterr().err
    run(TEXTS[1], flag)
    assert Run.open("runs/own_tasks").read("results.json")["stages"] == ["task1", "task2"]


@pytest.mark.parametrize(
    ("first", "other"),
    [
        (on(NEAREST, *IMAGES[:2]), on(NEAREST, *IMAGES[2:])),
        (on(NEAREST, *IMAGES[:2]), on(NEAREST, IMAGES[0], IMAGES[2])),
        (on(NEAREST, *IMAGES[:2]), on(NEAREST, IMAGES[0])),
        (on(NEAREST, *IMAGES[:2]), on(NEAREST, IMAGES[0], replace(IMAGES[2], name="task2"))),
        (on(STREAM, TEXTS[0]), on(STREAM, TEXTS[1])),
        (on(STREAM, DOMAINS[0]), on(STREAM, DOMAINS[1])),
        (on(PRUNING, IMAGES[0]), on(PRUNING, IMAGES[1])),
        (on(PRUNING, IMAGES[0]), on(PRUNING, replace(IMAGES[1], name="task1"))),
        (on(NEAREST, IMAGES[0]), on(PRUNING, IMAGES[0])),
        (on(CONTINUED, TEXTS[0]), on(CONTINUED, TEXTS[1])),
        tuple(replace(DSI, corpora=GeneratedCorpora(first_size=n, updates=0)) for n in (8, 12)),
        tuple(replace(on(PRUNING, IMAGES[0]), ratios=r) for r in ([0, 0.1, 0.2], [0, 0.2])),
    ],
    ids=[
        *("unrelated", "one shared", "fewer", "same names", "stream", "questions", "pruning"),
        *("pruning by name", "another study", "pre-training", "dsi", "fewer ratios"),
    ],
)
def test_other_data_is_refused_and_changes_nothing(tmp_path, first, other):
    learn(tmp_path, first)
    before = content(tmp_path)
    with pytest.raises(UserError, match="another MODEL_DIR"):
        learn(tmp_path, other)
    assert content(tmp_path) == before


def test_scores_stay_when_the_first_data_is_given_again(tmp_path):
    learn(tmp_path, on(NEAREST, *IMAGES[:2]))
    stored = go_on(tmp_path, on(NEAREST, IMAGES[2]))
    assert stored[2][2] is not None
    assert go_on(tmp_path, on(NEAREST, *IMAGES[:2])) == stored


def test_a_refused_run_keeps_the_scores_that_it_had_taken_again(tmp_path):
    learn(tmp_path, on(NEAREST, IMAGES[0]))
    go_on(tmp_path, on(NEAREST, *IMAGES[1:3]))
    before = content(tmp_path)
    with pytest.raises(UserError, match="task3/features"):
        go_on(tmp_path, on(NEAREST, *IMAGES[:2], replace(IMAGES[3], name="task3")))
    assert content(tmp_path) == before


def test_a_fit_whose_data_is_gone_is_not_reopened_for_more_steps(tmp_path):
    study = ClassificationStudy(None, steps=1, batch_size=4, hidden_sizes=[])
    learn(tmp_path, on(study, IMAGES[0]))
    before = content(tmp_path)
    with pytest.raises(UserError, match=r"budget\.steps: was 1"):
        go_on(tmp_path, on(replace(study, steps=2), IMAGES[1]))
    assert content(tmp_path) == before


def test_a_baseline_that_was_scored_stays(tmp_path):
    study = replace(DSI, corpora=GeneratedCorpora(first_size=8, updates=0))
    stored = learn(tmp_path, study)["baselines"]
    assert stored and learn(tmp_path, replace(study, bm25=False))["baselines"] == stored

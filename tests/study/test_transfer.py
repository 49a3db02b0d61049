"""Forward and backward transfer, against Lopez-Paz and Ranzato's matrix R and vector b."""

from dataclasses import replace

import numpy as np
import pytest

from lljax import Run
from lljax.continual import ClassificationStudy
from lljax.data.questions import GeneratedDomains
from lljax.data.tasks import Benchmark, GeneratedTasks
from lljax.metrics import backward_transfer, forward_transfer
from lljax.report import compare, load_run
from lljax.streams import StreamStudy

TASKS = GeneratedTasks(tasks=3)


@pytest.mark.parametrize("scenario", ["task", "domain"])
def test_transfer_follows_from_the_whole_matrix(tmp_path, scenario):
    matching = {"match_domains_by": "position"} if scenario == "domain" else {}
    study = ClassificationStudy(TASKS, scenario=scenario, learning_rate=0.1, steps=10, **matching)
    with Run(tmp_path) as run:
        found = study.run(run)["transfer"]["accuracy"]
    stages, folder = study.stages(Run(tmp_path)), Run.open(tmp_path)

    def accuracy(model, stage):
        rows = {"inputs": stage.data.rows("test")["inputs"]}
        logits = np.asarray(stage.problem.logits(stage.load(model), rows))
        chosen = logits[:, stage.data.outputs].argmax(1)
        return 100 * np.mean(chosen == stage.data.task.test.labels)

    models = [folder.artifact(each.name, "train") for each in stages]
    r = np.array([[accuracy(model, each) for each in stages] for model in models])
    b = np.array([accuracy(None, each) for each in stages])
    assert (np.diag(r, 1) != b[1:]).any()
    assert found["forward"] == pytest.approx(np.mean(np.diag(r, 1) - b[1:]))
    assert found["backward"] == pytest.approx(np.mean(r[-1, :-1] - np.diag(r)[:-1]))
    (series,) = compare([load_run(tmp_path)])[0].metrics["accuracy"]
    assert series.summary("forward_transfer").mean == found["forward"]


def test_scores_that_are_taken_over_leave_forward_transfer_as_it_is(train):
    study = StreamStudy(GeneratedDomains(), "random:tiny", steps=2, batch_size=4)
    last = train("last", study=replace(study, score_stages="last"))
    alone, reusing = train("alone", study=study), train("reusing", {"reuse": last.folder}, study)
    found = reusing.read("results.json")["transfer"]
    assert found == alone.read("results.json")["transfer"] and found["f1"]["forward"] is not None


def test_forward_transfer_stands_while_a_tasks_files_are_gone(train):
    tasks, settings = TASKS.load(), {"scenario": "domain", "match_domains_by": "position"}
    whole = train("whole", tasks=tasks, **settings).read("results.json")["transfer"]["accuracy"]
    train(tasks=Benchmark(tasks.name, tasks.tasks[:2]), **settings)
    for part in (tasks.tasks[2:], tasks.tasks):
        going_on = {"accept_missing_data": True}
        run = train("run", going_on, tasks=Benchmark(tasks.name, part), **settings)
        assert run.read("results.json")["transfer"]["accuracy"]["forward"] == whole["forward"]
    assert whole["forward"] is not None


def test_classes_that_have_not_arrived_have_no_forward_transfer(train):
    found = train().read("results.json")["transfer"]["accuracy"]
    assert found["forward"] is None and found["backward"] is not None


def test_forward_transfer_is_never_a_mean_of_some_stages_only():
    assert forward_transfer([None, None, 60], [None, None, 50]) is None


@pytest.mark.parametrize("matrix", [[[80]], [[None], [50, 70]], [[80], [None, 70]]])
def test_backward_transfer_needs_a_score_after_training_and_at_the_end(matrix):
    assert backward_transfer(matrix) is None

"""Runs with a frozen body: what they store, and what other methods make of them."""

import shutil
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy

from lljax import Method, Run, chain
from lljax.continual import ClassificationStudy, FinishedRun
from lljax.data.tasks import GeneratedTasks
from lljax.methods import Adapters, Ewc, ExperienceReplay
from lljax.models import Lora, load_backbone
from lljax.prediction import TrainedModel

BERT = str(Path(__file__).parents[1] / "stored" / "format_2" / "models" / "bert")
TASKS = GeneratedTasks("text")
METHOD = chain(Adapters(Lora(2)), ExperienceReplay())
STUDY = ClassificationStudy(TASKS, BERT, METHOD, "class", steps=3, batch_size=8, max_length=16)


def stored_parts(folder, pattern):
    files = sorted(folder.glob(f"artifacts/{pattern}/arrays.safetensors"))
    return [{path.split("/")[0] for path in safetensors.numpy.load_file(file)} for file in files]


def test_each_stage_stores_what_it_trained_and_another_run_can_take_it_over(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    for folder, reuse in ((first, None), (second, first)):
        with Run(folder, reuse) as run:
            STUDY.run(run)
        assert stored_parts(folder, "*/train") == [{"head", "lora"}] * 3
        assert stored_parts(folder, "frozen_weights/*") == [{"body"}]
    texts = TASKS.load().tasks[0].test.inputs[:4]
    answers = TrainedModel(first).predict(texts)
    shutil.rmtree(first)
    assert TrainedModel(second).predict(texts) == answers
    model = Run.open(second).artifact("task3", "train").load()
    np.testing.assert_equal(model["body"], load_backbone(BERT, max_length=16).params())
    assert model["lora"]["layers_0"]["value"]["kernel"]["up"].any()


class ProbeFirst(Method):
    def configure(self, stage, fit, state):
        return fit if stage.index else fit.replace(trainable=lambda path: path.startswith("head/"))


ON_PIXELS = ClassificationStudy(GeneratedTasks(tasks=2), "mlp", steps=3, hidden_sizes=[16])
ADAPTERS = Adapters(Lora(2, "kernel$"))


@pytest.mark.parametrize(("method", "part"), [(ProbeFirst(), "body"), (ADAPTERS, "lora")])
def test_ewc_holds_a_frozen_body_unless_it_is_under_adapters(method, part, tmp_path):
    with Run(tmp_path) as run:
        replace(ON_PIXELS, method=chain(method, Ewc(1.0, 8))).run(run)
    assert Run.open(tmp_path).artifact("task1", "fisher").load()["fisher"].keys() == {"head", part}


def test_the_first_model_can_be_blended_with_the_adapted_ones(tmp_path):
    with Run(tmp_path) as run:
        replace(ON_PIXELS, method=ADAPTERS, pretrained=False, allow_unused=True).run(run)
    finished = FinishedRun(tmp_path)
    first, last = (finished.params(finished.model(name)) for name in ("initial", "task2"))
    moves = jax.tree.map(lambda a, b: np.abs(a - b).max(), first, last)
    assert max(jax.tree.leaves(moves["body"])) == 0 < min(jax.tree.leaves(moves["lora"]))

"""A setting that would have no effect is refused."""

from dataclasses import replace
from functools import partial

import optax
import pytest

from lljax import Run, chain, config, dsi, experts, methods, pretraining, streams
from lljax.continual import ClassificationStudy, SupervisedInit
from lljax.data import GeneratedCorpora
from lljax.data.tasks import GeneratedTasks, OwnTasks
from lljax.data.texts import GeneratedText
from lljax.errors import UserError
from lljax.problems.windows import Windows
from lljax.training import Budget

IMAGES, TEXTS, SGD = GeneratedTasks(tasks=1), GeneratedTasks("text", tasks=1), optax.sgd(0.01)
BRIEF = dsi.Training(Budget(1))
tasks = partial(ClassificationStudy, tasks=IMAGES)
stream = partial(streams.StreamStudy, TEXTS, "random:tiny")
continued = partial(pretraining.ContinuedPretraining, TEXTS, "random:tiny")
indexing = partial(
    dsi.DsiStudy, GeneratedCorpora(), "random:tiny", dsi.FastRecipe(), first=BRIEF, update=BRIEF
)


def generating(**settings):
    return {"method": dsi.GenerativeMemory(dsi.QueryGenerator(**settings))}


CASES = [
    (tasks, {"optimizer": SGD, "learning_rate": 1.0}, "ClassificationStudy.learning_rate"),
    (tasks, {"optimizer": optax.sgd(1.0), "learning_rate": 0.01}, "learning_rate"),  # The default.
    (tasks, {"steps": 5, "epochs": 3}, "epochs"),
    (tasks, {"method": chain(methods.Finetune(), methods.Sam()), "sam_rho": 0.1}, "sam_rho"),
    (tasks, {"method": methods.StableSgd(batch_size=8), "batch_size": 16}, "Study.batch_size"),
    (tasks, {"method": methods.McSgd(points=3, step_share=0)}, "McSgd.points"),
    (tasks, {"initialization": SupervisedInit(IMAGES, "sharp", rho=0.1)}, "SupervisedInit.rho"),
    (tasks, {"match_domains_by": "position"}, "match_domains_by"),
    (tasks, {"tasks": OwnTasks("data", ["a"], name="b")}, "OwnTasks.names"),
    (tasks, {"max_length": 12}, "max_length"),
    (tasks, {"tasks": TEXTS, "model": "random:tiny", "hidden_sizes": [8]}, "hidden_sizes"),
    (tasks, {"tasks": TEXTS, "model": "random:tiny", "tokenizer": "other"}, "tokenizer"),
    (stream, {"optimizer": SGD, "learning_rate": 1.0}, "StreamStudy.learning_rate"),
    (stream, {"windows": Windows()}, "windows"),
    (stream, {"method": experts.Experts(), "learning_rate": 0.1}, "StreamStudy.learning_rate"),
    (
        stream,
        {"method": experts.Experts(tuning=experts.Tuning(learning_rate=0.1)), "optimizer": SGD},
        "Tuning.learning_rate",
    ),
    (
        stream,
        {"method": experts.GenerativeReplay(experts.DomainGenerator(epochs=2, steps=3))},
        "DomainGenerator.epochs",
    ),
    (
        stream,
        {"method": streams.MetaMbpa(adaptation=streams.LocalAdaptation(True, weighted=True))},
        "LocalAdaptation.weighted",
    ),
    (indexing, {"method": dsi.FromScratch(), "update": replace(BRIEF, sam_rho=0.1)}, "sam_rho"),
    (indexing, generating(learning_rate=0.1), "QueryGenerator.learning_rate"),
    (indexing, generating(decoding=dsi.QueryDecoding(top_k=5)), "QueryDecoding.top_k"),
    (partial(pretraining.PruningStudy, IMAGES), {"optimizer": "adam", "momentum": 0.5}, "momentum"),
    (continued, {"method": pretraining.MaskedFirst(epochs=2, steps=3)}, "MaskedFirst.epochs"),
    (partial(pretraining.ForgettingCurve, GeneratedText()), {"steps": 5, "epochs": 3}, "epochs"),
]


@pytest.mark.parametrize(("study", "settings", "name"), CASES, ids=[case[2] for case in CASES])
def test_a_setting_with_no_effect_is_refused_unless_allowed(tmp_path, study, settings, name):
    with pytest.raises(UserError, match=f"{name} has no effect"):
        study(**settings).check(Run(tmp_path))
    assert study(**settings, allow_unused=True).allow_unused


def test_a_default_is_not_taken_for_a_given_setting():
    assert replace(tasks(optimizer=SGD), seed=1).training["learning_rate"] is None


def test_a_comparison_gives_every_method_the_same_settings(tmp_path):
    assert stream(method=methods.Finetune(), interval=16).check(Run(tmp_path))
    assert tasks(method=methods.LogisticHead(), learning_rate=0.1).check(Run(tmp_path))


def test_gin_refuses_an_idle_flag_but_not_an_idle_line_of_a_packaged_file():
    rate = ["LEARNING_RATE = 0.1"]
    with pytest.raises(UserError, match=r"LEARNING_RATE has no effect: .* trains no weights"):
        config.load_experiment(["own_tasks.gin"], rate)
    assert config.load_experiment(["own_tasks.gin", "methods/er.gin"], rate)[0].study.tx
    experiment, text = config.load_experiment(["own_tasks.gin"])
    assert replace(experiment.study, seed=1).epochs == 3 and "allow_unused" not in text


def test_a_list_of_tasks_is_told_how_to_become_a_source():
    with pytest.raises(UserError, match=r"Benchmark\(name, tasks\)"):
        ClassificationStudy(IMAGES.load().tasks)

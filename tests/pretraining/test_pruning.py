import csv
from dataclasses import dataclass, replace
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm

from lljax import config, pretraining, report
from lljax.data.tasks import Benchmark, GeneratedTasks, OwnTasks, Task
from lljax.errors import UserError
from lljax.methods.pruning.dynams import margins
from lljax.methods.pruning.held_out import chances_wrong, standings
from lljax.methods.pruning.trainer import Trainer, highest
from lljax.methods.reweighting import weigh
from lljax.models import Augmentation
from lljax.training import Artifact, Run
from lljax.training.stepper import Stepper

TASKS = GeneratedTasks(tasks=1, classes=4, examples=50)
SAMA = pretraining.SamaPruning(pretraining.Reweighting(learning_rate=0.01), 10, meta_split="dev")
STUDY = pretraining.PruningStudy(
    TASKS,
    "mlp",
    SAMA,
    [0.3],
    epochs=3,
    learning_rate=0.02,
    batch_size=12,
    hidden_sizes=[],
    flipped_share=0.3,
    allow_unused=True,
)


def table(path):
    return list(csv.DictReader(path.open()))


def blobs(size=480):
    labels = np.arange(size) % 4
    data = np.eye(4)[labels] + np.random.default_rng(0).normal(0, 0.2, (size, 4)), labels
    return Benchmark("blobs", [Task.of("blobs", data, data, dev_share=0)])


@pytest.mark.parametrize("name", ["own_pruning.gin", "own_text_pruning.gin", None])
def test_the_default_drops_wrong_labels_with_no_clean_set(name, train, tmp_path):
    study = config.load_experiment([name])[0].study if name else pretraining.PruningStudy(TASKS)
    results = train(replace(STUDY, tasks=blobs(), pruner=study.pruner, learning_rate=0.1))
    assert results["metrics"]["clean_auc"]["average"] > 95
    kept = table(tmp_path / "run/kept_30.csv")
    assert np.mean([int(row["label"]) == int(row["id"]) % 4 for row in kept]) > 0.95


def two_bells(gap, rare, noise, size=20_000):
    """Points of two normal distributions, their labels, and miscalibrated logits."""
    generator = np.random.default_rng(0)
    classes = generator.random(size) < rare
    x = generator.normal(gap * classes)
    return x, np.int32(classes ^ (generator.random(size) < noise)), np.c_[0 * x, 7 * x + 3]


def test_the_chance_of_a_wrong_label_is_that_of_bayes_rule():
    x, labels, logits = two_bells(gap=3, rare=0.5, noise=0.2)
    right, wrong = 0.8 * norm.pdf(x, 3 * labels), 0.2 * norm.pdf(x, 3 - 3 * labels)
    np.testing.assert_allclose(chances_wrong(logits, labels), wrong / (right + wrong), atol=0.04)


@pytest.mark.parametrize("gap", [0, 1, 3])
def test_clean_data_loses_neither_its_hard_examples_nor_a_rare_class(gap):
    x, labels, logits = two_bells(gap, rare=0.1, noise=0)
    scores = standings(chances_wrong(logits, labels), labels, np.random.default_rng(0))
    kept = np.isin(np.arange(len(x)), highest(scores, len(x) // 2))
    is_hard = abs(x - gap * labels) > abs(x - gap * (1 - labels))
    assert kept[labels == 1].mean() == pytest.approx(0.5, abs=0.001)
    assert not gap or kept[is_hard].mean() == pytest.approx(0.5, abs=0.04)


def test_suspects_go_first_and_then_the_classes_are_evened_out():
    wrong, labels = np.array([0.9, 0.6, 0, 0, 0, 0, 0, 0, 1]), np.array([0] * 4 + [1] * 4 + [2])
    scores = standings(wrong, labels, np.random.default_rng(0))
    assert scores.argsort()[:2].tolist() == [0, 1]
    assert labels[highest(scores, 5)].tolist() == [0, 0, 1, 1, 2]


def test_a_run_scores_all_of_a_users_text_and_keeps_none_of_it(train, tmp_path):
    (folder := tmp_path / "data/mail").mkdir(parents=True)
    lines = [f"my secret number {n},{'AB'[n % 2]}" for n in range(40)]
    for split in ("train", "test"):
        (folder / f"{split}.csv").write_text("\n".join(["text,label", *lines]))
    settings = [f"DATA_DIR = '{folder.parent}'", "MODEL = 'random:tiny'", "MAX_LENGTH = 24"]
    study = config.load_experiment(["own_text_pruning.gin"], settings)[0].study
    train(replace(study, ratios=[0.3]))
    assert len(table(tmp_path / "run/scores.csv")) == 40
    files = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert not [path for path in files if b"secret" in path.read_bytes()]
    phases = (tmp_path / "run/artifacts/mail").iterdir()
    stored = jax.tree.leaves([Artifact(phase, "").load() for phase in phases])
    assert {np.asarray(array).dtype.kind for array in stored} == {"f"}  # Tokens are integers.


@pytest.mark.parametrize("name", ["pruning_cifar10.gin", "pruning_imagenet.gin"])
def test_the_thesis_configs_have_the_published_settings(name):
    sama = config.load_experiment([name])[0].study.pruner
    assert (sama.meta_split, sama.reweighting.learning_rate) == ("train", 1e-5)
    assert (sama.temperature, sama.decay) == (0.5, False)


def test_the_gate_is_a_softmax_at_its_temperature():
    meta = {"inner": np.float32([[1], [0], [0]]), "outer": np.float32([-1, 1])}
    losses = np.float32([0, 1, 3])
    np.testing.assert_allclose(weigh(meta, losses, losses, 0.5), expit(2 * losses - 2), rtol=1e-6)


@pytest.mark.parametrize(("decay", "rates"), [(True, [0.02, 0.01]), (False, [0.02, 0.02])])
def test_the_rate_of_samas_search(decay, rates, tmp_path):
    trainer = replace(STUDY, momentum=0, weight_decay=0)._prepare(Run(tmp_path))
    optimizer = replace(SAMA, decay=decay).search(trainer, 2).optimizer
    state = optimizer.init(ones := {"base": np.float32(1), "meta": np.float32(1)})
    for rate in rates:
        grad_fns = {"grad_fn": lambda _: ones, "meta_grad_fn": lambda _: ones}
        updates, state = optimizer.update(ones, state, ones, **grad_fns)
        assert updates["base"] == pytest.approx(-rate)


def test_sama_finds_flipped_labels_and_resumes_exactly(whole_and_resumed, tmp_path):
    labels = np.arange(480) % 4
    data = np.eye(4)[labels] + np.random.default_rng(0).normal(0, 0.2, (480, 4)), labels
    tasks = Benchmark("blobs", [Task.of("blobs", data, data, data)])
    study = replace(STUDY, tasks=tasks, batch_size=24, learning_rate=0.1)
    results = whole_and_resumed(study, "blobs/search", 140)  # The seventh epoch ends there.
    assert results["metrics"]["clean_auc"]["average"] > 95
    kept = table(tmp_path / "run/kept_30.csv")
    right = [int(row["label"]) == int(row["id"]) % 4 for row in kept]
    assert len(kept) == 336 and np.mean(right) > 0.95
    assert "Examples pruned" in report.run_page(report.load_run(tmp_path / "run"))


def test_dynams_resumes_exactly_with_the_examples_that_it_chose(whole_and_resumed):
    whole_and_resumed(replace(STUDY, pruner=pretraining.DynaMs(3)), "task1/pruned_30", 15)


def test_dynams_keeps_a_model_that_lost_a_class(train, monkeypatch, caplog):
    monkeypatch.setattr("lljax.pretraining.pruning.highest", lambda values, size: np.arange(1))
    results = train(replace(STUDY, pruner=pretraining.DynaMs(3)))
    assert "accuracy@30%" in results["metrics"]
    assert caplog.text.count("leaves no example of the class") == 3


@pytest.mark.parametrize("name", ["el2n", "grand"])
def test_early_scores_of_a_linear_model(train, load, name):
    train(replace(STUDY, pruner=pretraining.EarlyScores(name, 1, 2), flipped_share=0, ratios=[0]))
    images, labels = TASKS.load().tasks[0].train
    x, norms = images.reshape(len(images), -1) / 255, []
    for head in (load(f"task1/early_{draw}")["base"]["head"] for draw in (0, 1)):
        errors = softmax(x @ head["rows"].T + head["bias"], 1) - np.eye(4)[labels]
        norms.append(np.linalg.norm(errors, axis=1))
    factor = np.sqrt(1 + (x**2).sum(1)) if name == "grand" else 1
    assert not np.allclose(*norms)
    np.testing.assert_allclose(
        load("task1/scores")["scores"], np.mean(norms, 0) * factor, rtol=1e-3
    )


def test_flipped_labels_are_forgotten_or_never_learnt(train):
    results = train(replace(STUDY, pruner=pretraining.ForgettingEvents(6), ratios=[0]))
    assert results["metrics"]["clean_auc"]["average"] < 20


@dataclass(frozen=True)
class KeepRight:
    name = "right"

    def scores(self, trainer):
        model = trainer.fit("probe", {}, trainer.steps(3), trainer.batches("probe"))
        return pretraining.commit_scores(
            trainer, self, [model], lambda: 1.0 * trainer.apply(trainer.is_right, model.load())
        )


def test_a_users_pruner_trains_and_scores(train):
    results = train(replace(STUDY, tasks=blobs(), pruner=KeepRight(), learning_rate=0.1))
    assert results["metrics"]["clean_auc"]["average"] > 90


def test_sama_searches_in_float32(tmp_path, load):
    study = replace(STUDY, pruner=replace(SAMA, epochs=2), hidden_sizes=[8], ratios=[0])
    for dtype in ("float32", "bfloat16"):
        with Run(tmp_path / dtype) as run:
            study.pruner.scores(replace(study, dtype=dtype)._prepare(run))
    full, half = (load("task1/scores", dtype)["scores"] for dtype in ("float32", "bfloat16"))
    assert np.ptp(full) > 0
    np.testing.assert_array_equal(half, full)


def test_the_meta_batch_moves_no_running_statistics(tmp_path):
    study = replace(STUDY, model="random:tiny", image_size=8)
    trainer = study._prepare(Run(tmp_path))
    moved = []
    for fit in (SAMA.search(trainer, 1), trainer.plain_fit(1, trainer.batches("search"))):
        stepper = Stepper(fit, trainer.stage.run.partitioner)
        stepper.advance(stepper.prepare(range(1)))
        moved.append(np.concatenate(jax.tree.leaves(stepper.state.statistics)))
    np.testing.assert_allclose(*moved, atol=1e-6)


def test_a_resnet_is_reweighted_on_moved_images(train, load):
    sama = replace(SAMA, epochs=1, meta_split="train")
    train(
        replace(
            STUDY, model="random:tiny", image_size=8, pruner=sama, ratios=[0], epochs=0.1, shift=1
        )
    )
    assert np.ptp(load("task1/scores")["scores"]) > 0


def test_moved_images_are_every_shift_and_its_mirror():
    image = np.arange(1, 10).reshape(3, 3, 1)
    found = Augmentation(1)(np.stack([image] * 18), np.arange(18, dtype="u4"))
    assert {int(each[1, 1, 0]) for each in found} == {*range(1, 10)}
    np.testing.assert_array_equal(found[1::2], found[::2, :, ::-1])


def test_a_crop_is_a_box_within_the_image_of_at_least_the_area():
    ramps = np.stack(np.meshgrid(*[np.arange(0, 256, 4, "u1")] * 2), -1)  # A pixel has its place.
    found = np.int32(Augmentation(0, 0.25)(np.stack([ramps] * 200), np.arange(200, dtype="u4")))
    widths, heights = ((found[:, -1, -1] - found[:, 0, 0]) / 252).T
    assert ((widths < 0) == np.arange(200) % 2).all()
    areas = abs(widths) * heights
    assert 0.24 < areas.min() < 0.28 and areas.max() > 0.95
    assert (np.diff(found[:, :, 0, 1]) >= 0).all() and found[:, 0, 0, 1].max() > 100


@pytest.mark.parametrize(("shift", "area"), [(1, None), (0, 0.5), (1, 0.5)])
def test_half_of_the_images_are_mirrored(shift, area):
    ramp = np.tile(np.arange(0, 256, 8, "u1")[:, None], (32, 1, 1))
    found = Augmentation(shift, area)(np.stack([ramp] * 64), np.arange(64, dtype="u4"))
    assert (found[:, 16, 8] > found[:, 16, 24]).sum() == 32


def test_given_steps_are_taken_exactly():
    trainer = SimpleNamespace(study=replace(STUDY, steps=100, epochs=200), size=50_000)
    assert Trainer.steps(trainer, 200) == 100


def test_a_seed_may_be_negative():
    first, second = (jax.tree.leaves(pretraining.Reweighting().init(seed)) for seed in (-1, 1))
    assert not all(map(np.array_equal, first, second))


def test_a_margin_is_the_distance_to_the_nearest_boundary():
    head = np.array([[2.0, 0], [-2, 0], [0, -9]])
    assert margins(np.array([[0.5, 7]]) @ head.T, head).tolist() == pytest.approx([0.5])


def test_own_text_keeps_its_ids_and_an_emptied_class_is_named(train, tmp_path):
    (folder := tmp_path / "data/mail").mkdir(parents=True)
    lines = [f"={n:03},a b {n},common" for n in range(30)] + ["007,z,rare"]
    for split in ("train", "test"):
        (folder / f"{split}.csv").write_text("\n".join(["ID,text,label", *lines]))
    changes = {"pruner": pretraining.RandomPruning(), "flipped_share": 0, "max_length": 8}
    study = replace(STUDY, tasks=OwnTasks(str(folder.parent)), model="random:tiny", **changes)
    with pytest.raises(UserError, match="90% by random leaves no example of the class 'rare'"):
        train(replace(study, ratios=[0.9]))
    rows = table(tmp_path / "run/scores.csv")
    assert len(rows) == 28 and rows[0]["id"].startswith("'=0") and rows[-1]["id"] == "007"
    with pytest.raises(UserError, match="leaves 0 examples for 2 classes"):
        train(replace(study, ratios=[0.99]))


def test_ids_that_are_missing_are_lines_and_equal_ones_are_refused(tmp_path):
    (folder := tmp_path / "mail").mkdir()
    lines = [
        f'{{"id": {id_}, "text": "a", "label": {n % 2}}}'
        for n, id_ in enumerate(["null", "NaN", 5, 5])
    ]
    for split in ("train", "test"):
        (folder / f"{split}.jsonl").write_text("\n".join(lines))
    tasks = OwnTasks(str(tmp_path))
    assert tasks.load().tasks[0].ids.tolist() == ["line 1", "line 2", "5", "5"]
    with pytest.raises(UserError, match="no dev data"):
        replace(STUDY, tasks=tasks).check(Run(tmp_path))
    with pytest.raises(UserError, match="2 examples have the id '5'"):
        replace(STUDY, tasks=tasks, pruner=pretraining.RandomPruning()).check(Run(tmp_path))

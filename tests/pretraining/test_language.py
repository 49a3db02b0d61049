"""Masking, forgetting curves and continued pre-training."""

import gzip
from dataclasses import dataclass, replace

import jax
import numpy as np
import pytest

from lljax import pretraining
from lljax.data.tasks import Benchmark, GeneratedTasks, OwnTasks, Task
from lljax.data.texts import GeneratedText, TextFiles
from lljax.errors import UserError
from lljax.methods import ExperienceReplay, MetaInit, Method, chain
from lljax.models.bert.crammed import CrammedBert, CrammedConfig
from lljax.models.bert.model import bind_bert
from lljax.models.bert.pretrained import load_bert
from lljax.models.bert.token_head import load_token_head, token_logits
from lljax.models.layers.binding import parameter_shapes
from lljax.pretraining.special_batch import InjectedBatches
from lljax.problems.masked_text import Masking
from lljax.training import Run

CURVE = pretraining.ForgettingCurve(
    GeneratedText(),
    "random:tiny",
    CrammedConfig(32, 2, 64, 1),
    vocab_size=32,
    length=16,
    special_rows=32,
    steps=300,
    inject_at=0.5,
    points=4,
    learning_rate=0.01,
    batch_size=16,
)
CONTINUED = pretraining.ContinuedPretraining(
    GeneratedTasks("text", tasks=1),
    "random:tiny",
    steps=10,
    learning_rate=1e-3,
    batch_size=8,
    max_length=12,
)


def test_masking_has_its_shares_and_spares_padding():
    tokens = np.tile(np.r_[1, np.arange(10, 30), np.zeros(19, int)], (2000, 1))
    masked = jax.device_get(Masking(0.25, 5, 1000, (0, 1))(tokens, np.arange(2000, dtype="u4")))
    used = masked["weights"] > 0
    shown = np.take_along_axis(masked["inputs"], masked["places"], 1)[used]
    assert (used.sum(1) == 5).all() and masked["targets"][used].min() == 10
    assert (masked["inputs"] == tokens)[tokens < 2].all()
    shares = np.mean(shown == 5), np.mean(shown == masked["targets"][used])
    assert shares == pytest.approx((0.8, 0.1), abs=0.015)


def test_crammed_bert_has_120m_parameters():
    shapes = jax.tree.leaves(parameter_shapes(CrammedBert, CrammedConfig()))
    assert round(sum(each.size for each in shapes) / 1e6) == 120


@pytest.mark.parametrize(
    "name",
    [
        "google/bert_uncased_L-2_H-128_A-2",
        "FacebookAI/roberta-base",
        "distilbert/distilbert-base-uncased",
    ],
)
def test_a_pretrained_head_fills_a_gap(name):
    bert = load_bert(name)
    tokens = bert.tokenize(["The United States of America is a country."], 16)
    tokens[0, 3] = bert.tokenizer.mask_token_id

    @jax.jit
    def run(params, head):
        states = bind_bert(bert.config, params)(tokens)
        return token_logits(bert.config, head, params["token_embedder"]["embedding"], states)[0, 3]

    best = run(bert.load_params(), load_token_head(name, bert.config)).argmax()
    assert bert.tokenizer.decode([int(best)]).strip().lower() == "states"


def test_the_special_batch_is_trained_on_once():
    batches = InjectedBatches(np.zeros((10, 1), int), np.arange(1, 9)[:, None], 4, at=3, seed=0)
    seen = [batches.batch(step, 2, [0, 1])["tokens"].ravel().tolist() for step in range(20)]
    assert seen[3:5] == [[1, 2, 3, 4], [5, 6, 7, 8]] and np.count_nonzero(seen) == 8


def test_a_curve_rises_as_the_text_is_learnt_and_resumes_exactly(whole_and_resumed, train):
    results = whole_and_resumed(CURVE, "special batch/pretrain", 150)
    memorisation, loss = (dict(plot["values"][0]) for plot in results["plots"])
    assert memorisation[0] < 20 and memorisation[302] > 50 and loss[302] < loss[0] / 2
    assert results["metrics"]["memorisation@after"]["average"] == memorisation[152]
    with pytest.raises(UserError, match="steps: was 300, is now 400"):
        train(replace(CURVE, steps=400))


def test_metainit_and_sam_change_the_curve(train, load):
    short = replace(CURVE, steps=3)
    changed = replace(short, initialization=MetaInit(2, 0.01, 2), sam_rho=0.05)
    curves = [
        train(each, str(n))["plots"][1]["values"][0] for n, each in enumerate((short, changed))
    ]
    assert curves[0][0] != curves[1][0] and np.isfinite(curves[1]).all()


def test_tartan_with_sama_resumes_exactly_and_learns_weights(whole_and_resumed, load, tmp_path):
    method = pretraining.Tartan(reweighting=pretraining.Reweighting(every=2))
    results = whole_and_resumed(replace(CONTINUED, method=method), "task1/train", 5)
    assert set(results["metrics"]) == {"macro_f1", "micro_f1"}
    assert np.abs(load("task1/train")["meta"]["outer"]).max() > 0
    for _, row in Run.open(tmp_path / "run").log():
        assert {key for key in row if "loss/" in key} == {"loss/label", "loss/masked_text"}
        assert row["loss"] == pytest.approx(row["loss/label"] + row["loss/masked_text"])


def test_tartan_of_no_weight_is_finetuning_and_dapt_is_not(train, load):
    dapt = pretraining.MaskedFirst(GeneratedText(), steps=2)
    heads = []
    for n, method in enumerate((CONTINUED.method, pretraining.Tartan(weight=0), dapt)):
        train(replace(CONTINUED, method=method, steps=5), str(n))
        heads.append(load("task1/train", str(n))["base"]["head"]["rows"])
    np.testing.assert_allclose(heads[1], heads[0], atol=1e-6)
    assert np.abs(heads[2] - heads[0]).max() > 1e-5


def test_another_token_head_is_another_run(train, monkeypatch):
    train(study := replace(CONTINUED, method=pretraining.Tartan(weight=0), steps=5))

    def doubled(*arguments):
        return {name: 2 * array for name, array in load_token_head(*arguments).items()}

    monkeypatch.setattr("lljax.problems.text_data.load_token_head", doubled)
    with pytest.raises(UserError, match="token_head: was"):
        train(study)


def test_a_corpus_shorter_than_a_batch_is_refused(train, tmp_path):
    (tmp_path / "a.TXT.gz").write_bytes(gzip.compress("\ufeffone\r\n\r\ntwo\n".encode()))
    (tmp_path / "b.csv").write_text("Id;Text\n1;three\n")
    (tmp_path / ".ipynb_checkpoints").mkdir()
    (tmp_path / ".ipynb_checkpoints/a.txt").write_text("one")
    corpus = TextFiles(str(tmp_path))
    assert [*corpus.texts()] == ["one", "two", "three"]
    for study in (
        replace(CURVE, corpus=corpus),
        replace(CONTINUED, method=pretraining.MaskedFirst(corpus)),
    ):
        with pytest.raises(UserError, match=r"The corpus has \d rows.*Add text"):
            train(study)


@dataclass(frozen=True)
class Frozen(Method):
    def configure(self, stage, fit, state):
        return fit.replace(trainable=lambda path: path.startswith("base/head/"))


def test_a_users_method_chains_with_tapt(train, load):
    method = chain(pretraining.MaskedFirst(steps=2), Frozen())
    train(replace(CONTINUED, method=method, steps=5))
    before, after = (load(f"task1/{phase}")["base"] for phase in ("pretrain", "train"))
    assert np.abs(after.pop("head")["rows"] - before.pop("head")["rows"]).max() > 1e-4
    jax.tree.map(np.testing.assert_array_equal, after, before)


def test_dapt_and_tartan_chain_in_either_order(train, load):
    methods = pretraining.MaskedFirst(GeneratedText(), steps=2), pretraining.Tartan(weight=0)
    for name, chained in {"dapt": methods[:1], "one": methods, "other": methods[::-1]}.items():
        train(replace(CONTINUED, method=chain(*chained), steps=5), name)
    dapt, *others = (load("task1/train", name)["base"] for name in ("dapt", "one", "other"))
    for other in others:
        np.testing.assert_allclose(other["head"]["rows"], dapt["head"]["rows"], atol=1e-6)


def test_a_method_of_another_study_is_refused():
    with pytest.raises(UserError, match=r"er needs a sequence of stages"):
        replace(CONTINUED, method=ExperienceReplay())


def test_tartan_with_sama_learns_in_float32(train, load):
    study = replace(
        CONTINUED, method=pretraining.Tartan(reweighting=pretraining.Reweighting(every=2))
    )
    for dtype in ("float32", "bfloat16"):
        train(replace(study, dtype=dtype, steps=5), dtype)
    full, half = (load("task1/train", dtype)["meta"] for dtype in ("float32", "bfloat16"))
    assert np.abs(full["outer"]).max() > 0
    np.testing.assert_array_equal(half["outer"], full["outer"])


@pytest.mark.parametrize("kind", [pretraining.ContinuedPretraining, pretraining.PruningStudy])
def test_the_model_is_checked_before_the_data(kind, tmp_path):
    with pytest.raises(UserError, match="no_model"):
        kind(OwnTasks(str(tmp_path / "absent")), str(tmp_path / "no_model")).check(Run(tmp_path))


def test_no_text_is_kept(train, tmp_path):
    texts = [f"my secret number {n}" for n in range(400)]
    (corpus := tmp_path / "corpus.txt").write_text("\n".join(texts))
    data, corpus = (texts[:16], [0, 1] * 8), TextFiles(str(corpus))
    tasks, dapt = (
        Benchmark("", [Task.of("mail", data, data, data)]),
        pretraining.MaskedFirst(corpus, steps=2),
    )
    train(replace(CONTINUED, tasks=tasks, method=dapt, steps=5), "runs/dapt")
    train(replace(CURVE, corpus=corpus, steps=3), "runs/curve")
    files = [path for path in (tmp_path / "runs").rglob("*") if path.is_file()]
    assert files and not [path for path in files if b"secret" in path.read_bytes()]
    for run in map(Run.open, (tmp_path / "runs").iterdir()):
        stored = jax.tree.leaves([run.artifact(*name.split("/")).load() for name in run.phases])
        assert {np.asarray(array).dtype.kind for array in stored} == {"f"}  # Tokens are integers.

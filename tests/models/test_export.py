"""Exports of run folders, read back."""

import json
import os
from dataclasses import replace

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

from lljax.cli import main
from lljax.data import GeneratedCorpora
from lljax.dsi import ContinualIndexing, DsiStudy, FastRecipe, NaiveDocids, ThesisRecipe, Training
from lljax.dsi.export import export_run
from lljax.errors import UserError
from lljax.fingerprint import describe
from lljax.models import T5Config, Tokenizer, bind_t5, load_t5, trees
from lljax.models.t5.model import t5_shapes
from lljax.models.t5.saving import FORMATS, write_t5
from lljax.training import Budget, Run

CONFIG = T5Config(320, 16, 3, 4, 24, 1, 1, gated=True, tied_output=False)


def draw(config, seed):
    generator = np.random.default_rng(seed)
    return jax.tree.map(lambda x: generator.standard_normal(x.shape, np.float32), t5_shapes(config))


def assert_same(first, second):
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), first, second)


def read_json(path):
    return json.loads(path.read_text())


def save_model(folder, seed=0, config=CONFIG, format="t5x"):
    folder.mkdir()
    write_t5(folder, format, config, draw(config, seed), Tokenizer.of_syllables())
    return str(folder)


def make_run(root, recipe, indexer):
    """A run that has finished the stages A and B, and a generator, but not C."""
    model = save_model(root / "pretrained")
    t5 = load_t5(model)
    with Run(root / "run") as run:
        run.publish("manifest.json", {"study": "dsi", "model": model, "recipe": describe(recipe)})
        run.map("A", "train", {"model": t5}, lambda: indexer(1))
        run.map("A", "ids", {}, lambda: ["a"])
        inputs = {"generator": t5, "prompt": "ask:", "input_length": 64}
        run.map("B", "generator", inputs, lambda: draw(CONFIG, 7))
        run.map("B", "train", {}, lambda: indexer(2))
        run.map("B", "ids", {}, lambda: ["b"])
        run.map("C", "train", {}, lambda: indexer(3))
    return root / "run"


def atomic(documents):
    body = ThesisRecipe().indexer(CONFIG).body_of(draw(CONFIG, documents))
    return {"body": body, "head": {"rows": np.full((documents, 16), documents, np.float32)}}


@pytest.fixture(scope="module")
def run_dir(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("atomic"), ThesisRecipe(input_length=48), atomic)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("config", [CONFIG, T5Config(320, 8, 2, 3, 12, 2, 1)])
def test_a_t5_reads_back_identically(tmp_path, format, config):
    t5 = load_t5(save_model(tmp_path / "model", 0, config, format))
    assert (t5.config, t5.tokenizer.digest) == (config, Tokenizer.of_syllables().digest)
    assert_same(t5.load_params(), draw(config, 0))


@pytest.mark.parametrize("format", FORMATS)
def test_the_last_finished_indexer_is_exported_whole(run_dir, tmp_path, capsys, format):
    out = tmp_path / "new" / "out"
    main(["export", str(run_dir), "--format", format, "--out", str(out)])
    assert "the indexer of B" in capsys.readouterr().err
    assert_same(load_t5(str(out)).load_params(), trees.merge(draw(CONFIG, 0), atomic(2)["body"]))
    assert_same(load_file(out / "head.safetensors"), atomic(2)["head"])
    assert read_json(out / "document_ids.json") == ["a", "b"]
    about = read_json(out / "export.json")
    assert about["inputs"] == {"prompt": "query:", "length": 48, "lower_case": False}
    assert os.listdir(out.parent) == ["out"]
    assert out.stat().st_mode == out.parent.stat().st_mode
    assert len({path.stat().st_mode for path in out.rglob("*") if path.is_file()}) == 1


def test_an_earlier_stage_goes_into_an_empty_folder(run_dir, tmp_path):
    export_run(run_dir, tmp_path, "huggingface", stage="A")
    assert read_json(tmp_path / "document_ids.json") == ["a"]
    assert_same(load_file(tmp_path / "head.safetensors"), atomic(1)["head"])


def test_the_generator_is_exported(run_dir, tmp_path):
    about = export_run(run_dir, tmp_path, "t5x", part="generator")
    assert about["inputs"] == {"prompt": "ask:", "length": 64, "lower_case": False}
    assert_same(load_t5(str(tmp_path)).load_params(), draw(CONFIG, 7))


def test_string_docids_keep_their_codes_and_state(tmp_path):
    codes, digits = np.array([[5, 1, 0], [6, 7, 1]], np.int32), np.array(2, np.int32)
    indexer = {"body": draw(CONFIG, 1), "head": {"codes": codes, "state": {"digits": digits}}}
    run_dir = make_run(tmp_path, ThesisRecipe(docids=NaiveDocids()), lambda _: indexer)
    about = export_run(run_dir, tmp_path / "out", "huggingface")
    assert about["inputs"]["prompt"] == "query:"
    head = load_file(tmp_path / "out" / "head.safetensors")
    assert_same(head, {"codes": codes, "state/digits": digits})
    assert_same(load_t5(str(tmp_path / "out")).load_params(), indexer["body"])


def test_the_pretrained_model_may_move_but_not_change(tmp_path):
    run_dir, out = make_run(tmp_path, ThesisRecipe(), atomic), tmp_path / "out"
    (tmp_path / "pretrained").rename(tmp_path / "moved")
    with pytest.raises(UserError, match=r"Cannot load the model .*\nPut .* --model"):
        export_run(run_dir, out, "t5x")
    with pytest.raises(UserError, match="is not the model that the indexer"):
        export_run(run_dir, out, "t5x", model=save_model(tmp_path / "other", seed=1))
    assert export_run(run_dir, out, "t5x", model=str(tmp_path / "moved"))["stage"] == "B"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"stage": "C"}, "no indexer of stage 'C'. Choose from A, B"),
        ({"stage": "A", "part": "generator"}, "no generator of stage 'A'. Choose from B"),
        ({"format": "onnx"}, "Choose from huggingface, t5x"),
        ({"run_dir": "nowhere"}, "nowhere is not a run folder"),
        ({"out": "."}, "already exists and is not an empty folder"),
        ({"out": "kept.txt"}, "already exists and is not an empty folder"),
        ({"out": "kept.txt/out"}, "Cannot write kept.txt/out"),
    ],
)
def test_a_mistake_writes_nothing(run_dir, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept.txt").write_text("kept")
    with pytest.raises(UserError, match=message):
        export_run(**{"run_dir": run_dir, "out": "out", "format": "t5x"} | arguments)
    assert os.listdir(tmp_path) == ["kept.txt"]


def test_an_interrupted_export_leaves_nothing(run_dir, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Tokenizer, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        export_run(run_dir, tmp_path / "out", "t5x")
    assert os.listdir(tmp_path) == []


def test_an_export_alone_retrieves_what_the_study_did(tmp_path):
    training = Training(Budget(0))
    corpora, recipe = GeneratedCorpora(12, 4, updates=1), FastRecipe(spans_per_document=1)
    study = DsiStudy(corpora, "random:tiny", recipe, ContinualIndexing(), training, training, 8)
    with Run(tmp_path / "run") as run:
        examples = replace(study, keep_documents=True).run(run)["examples"]
    out = tmp_path / "out"
    about = export_run(tmp_path / "run", out, "huggingface")
    assert (about["cosine_scale"], about["inputs"]["lower_case"]) == (20, True)

    t5, head = load_t5(str(out)), load_file(out / "head.safetensors")
    inputs = np.zeros((len(examples), about["inputs"]["length"]), np.int32)
    for row, example in zip(inputs, examples, strict=True):
        tokens = [*t5.tokenizer.encode([example["query"].lower()])[0], 1]
        row[: len(tokens)] = tokens

    @jax.jit
    def first_output(params):
        model = bind_t5(t5.config, params)
        return model.decode(model.encode(inputs), np.zeros_like(inputs[:, :1]))[:, 0]

    whitened = (first_output(t5.load_params()) - head["mean"]) @ head["whitening"]
    scores = whitened @ head["rows"].T / np.linalg.norm(head["rows"], axis=1)
    best = np.array(read_json(out / "document_ids.json"))[np.argsort(-scores)[:, :3]]
    assert best.tolist() == [[found["id"] for found in each["retrieved"]] for each in examples]


def test_the_current_folder_is_not_replaced(run_dir, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        main(["export", str(run_dir), "--format=huggingface", "--out=."])
    assert "current folder" in capsys.readouterr().err and os.getcwd() == str(tmp_path)

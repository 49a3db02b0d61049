"""T5X checkpoints: those that T5X itself wrote, and our own."""

import json
import shutil
from dataclasses import replace

import jax
import ml_dtypes
import numpy as np
import orbax.checkpoint as ocp
import pytest
from etils import epath
from flax import serialization, traverse_util

from lljax.errors import UserError
from lljax.models import T5Config, Tokenizer, bind_t5, load_t5, t5_config
from lljax.models.t5 import t5x
from lljax.models.t5.model import t5_shapes

CONFIG = T5Config(400, 16, 3, 4, 24, 1, 2, gated=True, tied_output=False)
EMBEDDING = "target.token_embedder.embedding"


def flat(params):
    return traverse_util.flatten_dict(params, sep="/")


def assert_same(first, second):
    assert flat(first).keys() == flat(second).keys()
    for name, value in flat(first).items():
        np.testing.assert_array_equal(value, flat(second)[name], strict=True, err_msg=name)


@pytest.fixture(scope="module")
def params():
    generator = np.random.default_rng(0)
    return jax.tree.map(lambda x: generator.standard_normal(x.shape, np.float32), t5_shapes(CONFIG))


@pytest.fixture(scope="module")
def originals(tmp_path_factory, params):
    """A model folder in each format, with a tokenizer beside the checkpoint."""
    root = tmp_path_factory.mktemp("t5x")
    for kind in ("legacy", "orbax"):
        Tokenizer.of_syllables().save(root / kind)
    t5x.write(root / "legacy", CONFIG, params)
    save_orbax(root / "orbax", {"target": params, "state": {"step": np.zeros((), np.int32)}})
    return root


@pytest.fixture
def copies(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "copies")


def save_orbax(folder, tree):
    ocp.PyTreeCheckpointer().save(folder / "checkpoint_0" / "state", tree)


def save_inline(folder, flat_params, step=0):
    """A legacy checkpoint whose arrays are all in its msgpack file."""
    optimizer = {"target": traverse_util.unflatten_dict(flat_params, sep="/")}
    (folder / f"checkpoint_{step}").mkdir()
    data = serialization.msgpack_serialize({"version": 3, "optimizer": optimizer})
    (folder / f"checkpoint_{step}" / "checkpoint").write_bytes(data)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def largest(folder):
    return max((path for path in folder.rglob("d/*")), key=lambda path: path.stat().st_size)


@pytest.mark.parametrize("kind", ["legacy", "orbax"])
@pytest.mark.parametrize("version", ["t5_1_0", "t5_1_1"])
def test_logits_are_those_of_t5x(shared_data, sentencepiece_file, version, kind):
    folder = shared_data.parent / "t5x_checkpoints" / version
    t5 = load_t5(str(folder / kind), tokenizer=str(sentencepiece_file))
    new = version == "t5_1_1"
    assert t5.config == T5Config(64, 16, 3, 4, 24, 2, 2, gated=new, tied_output=not new)
    params = t5.load_params()
    assert_same(params, traverse_util.unflatten_dict(dict(np.load(folder / "params.npz")), "/"))

    reference = np.load(folder / "logits.npz")
    logits = jax.jit(lambda params, *inputs: bind_t5(t5.config, params)(*inputs))(
        params, reference["encoder_input_tokens"], reference["decoder_input_tokens"]
    )
    assert np.abs(logits - reference["logits"])[reference["decoder_target_tokens"] > 0].max() < 1e-5


@pytest.mark.parametrize("version", ["t5_1_0", "t5_1_1"])
def test_we_write_what_t5x_writes(shared_data, tmp_path, version):
    folder = shared_data.parent / "t5x_checkpoints" / version
    theirs, ours = folder / "legacy" / "checkpoint_7", tmp_path / "checkpoint_0"
    source = epath.Path(theirs)
    t5x.write(tmp_path, t5x.read_config(source), t5x.read_params(source))

    mine, expected = (
        serialization.msgpack_restore((each / "checkpoint").read_bytes()) for each in (ours, theirs)
    )
    assert mine["version"] == expected["version"]
    assert mine["optimizer"]["target"] == expected["optimizer"]["target"]
    assert mine["optimizer"]["state"]["step"].dtype == expected["optimizer"]["state"]["step"].dtype
    for array in theirs.glob("target.*"):
        assert (ours / array.name / ".zarray").read_text() == (array / ".zarray").read_text()

    settings = json.loads((folder / "config.json").read_text())
    settings["mlp_activations"] = tuple(settings["mlp_activations"])
    del settings["dtype"], settings["dropout_rate"]
    bindings = (tmp_path / "model.gin").read_text().split("network.T5Config:")[1].splitlines()[1:]
    assert set(bindings) == {f"  {name} = {value}" for name, value in settings.items()}


@pytest.mark.parametrize("name", ["legacy", "orbax", "legacy/checkpoint_0", "orbax/checkpoint_0/"])
def test_a_checkpoint_or_its_model_folder_loads(originals, params, monkeypatch, name):
    monkeypatch.chdir(originals)
    t5 = load_t5(name, "bfloat16")
    assert t5.config == t5_config(name, "bfloat16") == replace(CONFIG, dtype="bfloat16")
    assert t5.tokenizer.digest == Tokenizer.of_syllables().digest
    assert_same(t5.load_params(), params)


def test_the_latest_checkpoint_is_taken_and_unfinished_ones_are_not(tmp_path, params):
    for step in (9, 10):
        save_inline(tmp_path, {name: value + step for name, value in flat(params).items()}, step)
    (tmp_path / "checkpoint_11.tmp-1700000000").mkdir()
    (tmp_path / "checkpoint_12.orbax-checkpoint-tmp").mkdir()
    latest = t5x.read_params(t5x.find_checkpoint(str(tmp_path)))
    assert_same(latest, jax.tree.map(lambda value: value + 10, params))


@pytest.mark.parametrize(
    "save", [lambda at, p: save_inline(at, flat(p)), lambda at, p: save_orbax(at, {"target": p})]
)
def test_bfloat16_weights_are_widened(tmp_path, params, save):
    half = jax.tree.map(lambda value: value.astype(ml_dtypes.bfloat16), params)
    save(tmp_path, half)
    read = t5x.read_params(t5x.find_checkpoint(str(tmp_path)))
    assert_same(read, jax.tree.map(lambda value: value.astype(np.float32), half))


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        ("legacy", lambda at: truncate(at / "checkpoint")),
        ("legacy", lambda at: (at / "checkpoint").unlink()),
        ("legacy", lambda at: truncate(at / EMBEDDING / "0.0")),
        ("legacy", lambda at: (at / EMBEDDING / "0.0").unlink()),
        ("legacy", lambda at: (at / EMBEDDING / ".zarray").unlink()),
        ("orbax", lambda at: truncate(largest(at / "state" / "ocdbt.process_0"))),
        ("orbax", lambda at: shutil.rmtree(at / "state" / "ocdbt.process_0")),
        ("orbax", lambda at: truncate(at / "state" / "_METADATA")),
        ("orbax", lambda at: (at / "state" / "manifest.ocdbt").unlink()),
    ],
)
def test_a_damaged_checkpoint_is_refused(copies, kind, damage):
    damage(copies / kind / "checkpoint_0")
    with pytest.raises(UserError, match="checkpoint_0, which is incomplete or damaged") as caught:
        load_t5(str(copies / kind)).load_params()
    assert len(str(caught.value).splitlines()) == 2


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        (
            "decoder/layers_1/mlp/wo/kernel",
            (25, 16),
            r"disagree: .*wo/kernel is \(25, 16\).*\(24, ",
        ),
        ("decoder/layers_0/mlp/wo/kernel", None, "incomplete: it lacks decoder/layers_0/mlp/wo"),
        ("token_embedder/embedding", None, "not a T5: it has no matrix token_embedder/embedding"),
        ("encoder/layers_0/attention/query/kernel", (16, 3, 4), "not a T5: it has no matrix"),
        ("encoder/layers_0/mlp/wo/bias", (16,), "not a T5: it also has .*wo/bias"),
    ],
)
def test_another_shape_is_refused(tmp_path, params, name, shape, message):
    changed = flat(params) | {name: shape and np.zeros(shape, np.float32)}
    save_inline(tmp_path, {key: value for key, value in changed.items() if value is not None})
    with pytest.raises(UserError, match=message):
        load_t5(str(tmp_path))


def test_other_kinds_of_checkpoint_are_refused(tmp_path):
    save_orbax(tmp_path / "flax", {"params": {"kernel": np.ones(3)}})
    with pytest.raises(UserError, match="not a T5"):
        load_t5(str(tmp_path / "flax"))
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "model.ckpt-1000000"\n')
    with pytest.raises(UserError, match="holds a TensorFlow checkpoint"):
        load_t5(str(tmp_path))


def test_with_no_tokenizer_the_standard_one_is_tried_and_must_fit(tmp_path, params):
    save_inline(tmp_path, flat(params))
    with pytest.raises(UserError, match=r"t5-small has 32,100 tokens, but .* has 400 rows"):
        load_t5(str(tmp_path))


def test_what_t5x_cannot_run_is_not_written(tmp_path, params):
    with pytest.raises(UserError, match="Export it as huggingface"):
        t5x.write(tmp_path, replace(CONFIG, max_distance=64), params)

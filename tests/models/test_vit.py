"""ViT and DINOv2, against outputs that record_vit_reference.py took from PyTorch."""

import json
import re
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

from lljax.errors import UserError
from lljax.models import Lora, bodies, load_backbone, trees
from lljax.models.backbone import data_kind
from lljax.training.mesh import TRANSFORMER_RULES

REFERENCE = dict(np.load(Path(__file__).with_name("vits.npz")))


@pytest.fixture(params=["vit", "dinov2"])
def tiny(request, tmp_path):
    """The folder of a tiny random model, as transformers saved it."""
    (folder := tmp_path / request.param).mkdir()
    for name in ("config.json", "preprocessor_config.json", "model.safetensors"):
        REFERENCE[f"{request.param}/{name}"].tofile(folder / name)
    return folder


def images(side):
    return np.random.default_rng(side).integers(256, size=(2, side, side, 3), dtype=np.uint8)


def error(model, key, side, **settings):
    backbone, expected = load_backbone(str(model), image_size=side, **settings), REFERENCE[key]
    found = jax.jit(backbone.features)(backbone.params(), backbone.encode(images(side)))
    return np.max(np.abs(found - expected).max(-1) / np.abs(expected).max(-1))


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("google/vit-base-patch16-224", 224),
        ("google/vit-base-patch16-224", 96),
        ("facebook/dinov2-small", 518),
        ("facebook/dinov2-small", 224),
    ],
)
def test_published_models_match_pytorch(name, side):
    assert error(name, f"{name}/{side}", side) < 1e-4


@pytest.mark.parametrize("side", [12, 8, 20])
def test_tiny_models_match_pytorch_on_fewer_and_more_patches(tiny, side):
    assert error(tiny, f"{tiny.name}/{side}", side) < 1e-5


def test_a_prompt_that_copies_the_class_token_gets_its_state_and_is_seen_by_it(tiny):
    backbone = load_backbone(str(tiny), image_size=12)
    params, inputs = backbone.params(), backbone.encode(images(12))
    prompts = np.tile(params["class_token"] + params["positions"][:, :1], (2, 3, 1))
    states = backbone.body.states(params, inputs, prompts=prompts)
    assert states.shape == (2, 4, backbone.body.width)
    np.testing.assert_allclose(states, np.repeat(states[:, :1], 4, 1), atol=1e-5)
    assert np.abs(states[:, 0] - backbone.features(params, inputs)).max() > 1e-3


def test_bfloat16_is_close_and_not_float32(tiny):
    assert 1e-4 < error(tiny, f"{tiny.name}/12", 12, dtype="bfloat16") < 0.1


@pytest.mark.parametrize("tiny", ["dinov2"], indirect=True)
def test_dropout_follows_the_example_and_no_edge_is_cut_off(tiny):
    backbone = load_backbone(str(tiny), (10, 10, 3), image_size=10)
    body = backbone.body.with_dropout(0.2)
    body = replace(body, config=replace(body.config, attention_dropout_rate=0.2))
    run = jax.jit(lambda *arguments: body.features(backbone.params(), *arguments)[0])
    x, seeds = images(10), np.uint32([3, 4])
    dropped = run(x, seeds)
    np.testing.assert_allclose(run(x[::-1], seeds[::-1])[::-1], dropped, atol=1e-6)
    assert np.abs(run(x, seeds[::-1]) - dropped).max() > 1e-3
    x[:, -1] = 0
    assert np.abs(run(x, seeds) - dropped).max() > 1e-3


def test_it_is_stored_adapted_and_sharded_as_other_bodies_are(tiny):
    backbone = load_backbone(str(tiny), (6, 6, 1))
    assert (data_kind(str(tiny)), backbone.input_shape) == ("images", (6, 6, 3))
    assert {bodies.from_json(json.loads(json.dumps(backbone.body.to_json())))} == {backbone.body}
    adapters = Lora(2).init(params := backbone.params())
    assert {layer: [*of] for layer, of in adapters.items()} == {
        f"layers_{index}": ["query", "value"] for index in range(2)
    }
    split = {
        (path.split(".")[1], axis)
        for path in trees.by_path(params)
        for pattern, axis in TRANSFORMER_RULES
        if re.search(pattern, "/" + path.replace(".", "/"))
    }
    assert split == {("query", 1), ("key", 1), ("value", 1), ("wi", 1), ("out", 0), ("wo", 0)}
    with pytest.raises(UserError, match=r"have text, and .* reads images"):
        load_backbone(str(tiny), ())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_hidden_layers": 1}, r"leaves over (dinov2\.)?encoder\.layer\.1\."),
        ({"num_hidden_layers": 3}, r"lack (dinov2\.)?encoder\.layer\.2\."),
        ({"image_size": 16}, r"position_embeddings should be \(1, 17, 8\)"),
        ({"use_swiglu_ffn": True}, "use_swiglu_ffn of True"),
    ],
)
def test_a_faulty_folder_is_refused(tiny, change, message):
    config = tiny / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(UserError, match=message):
        load_backbone(str(tiny)).params()


def test_the_normalisation_is_never_guessed(tiny):
    (tiny / "preprocessor_config.json").write_text('{"do_normalize": false}')
    config = load_backbone(str(tiny)).body.config
    assert (config.mean, config.std) == ((0, 0, 0), (1, 1, 1))
    (tiny / "preprocessor_config.json").unlink()
    with pytest.raises(UserError, match="how pixels are normalised"):
        load_backbone(str(tiny))

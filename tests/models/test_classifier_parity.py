"""Real checkpoints against outputs that record_classifier_reference.py took from PyTorch."""

from pathlib import Path

import jax
import numpy as np
import pytest

from lljax.models.backbone import load_backbone
from lljax.models.layers.binding import bind
from lljax.models.vision.convolution import convolve, max_pool
from lljax.models.vision.pretrained_resnet import load_resnet
from lljax.models.vision.resnet import ResNet


def reference(name, key):
    return np.load(Path(__file__).with_name("classifiers.npz"))[f"{name.split('/')[1]}/{key}"]


def assert_near(found, expected):
    assert np.max(np.abs(found - expected).max(-1) / np.abs(expected).max(-1)) < 1e-4


@pytest.mark.parametrize(
    "name",
    [
        "distilbert/distilbert-base-uncased",
        "FacebookAI/roberta-base",
        "google/bert_uncased_L-2_H-128_A-2",
    ],
)
def test_encoders_on_pairs(name):
    backbone = load_backbone(name, max_length=32)
    tokens = backbone.encode(reference(name, "pairs").astype(object))
    np.testing.assert_array_equal(tokens, reference(name, "tokens"))
    assert_near(
        jax.jit(backbone.body.features)(backbone.params(), tokens, None)[0],
        reference(name, "features"),
    )


@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "microsoft/resnet-50"])
def test_resnets(name):
    config, load_params = load_resnet(name)
    run, params = jax.jit(lambda params, *args: bind(ResNet, config, params)(*args)), load_params()
    for key, side, seeds in [
        ("eval_32", 32, None),
        ("eval_45", 45, None),
        ("train", 45, np.zeros((8, 1), "u4")),
    ]:
        images = np.float32(np.random.default_rng(side).normal(size=(8, side, side, 3)))
        assert_near(run(params, images, seeds)[:2, ::8], reference(name, key))


@pytest.mark.parametrize(
    ("shape", "size", "stride"), [((1, 1), 3, 1), ((2, 5), 3, 2), ((6, 3), 7, 2), ((4, 4), 1, 2)]
)
def test_slices_equal_xlas_own_operations(monkeypatch, shape, size, stride):
    generator = np.random.default_rng(0)
    x, kernel = (np.float32(generator.normal(size=s)) for s in ((2, *shape, 3), (size, size, 3, 4)))

    def outputs():
        pooled, back = jax.vjp(lambda x: max_pool(x, size, stride), x.round())  # With ties.
        return pooled, *back(pooled + 5), convolve(x, kernel, stride)

    sliced = jax.jit(lambda: outputs())()
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, cpu, default: default(*args))
    for found, expected in zip(sliced, jax.jit(lambda: outputs())(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("platform", ["cpu", "tpu", "cuda"])
def test_only_a_cpu_gets_slices(platform):
    both = jax.value_and_grad(lambda kernel, x: max_pool(convolve(x, kernel, 1), 3, 2).sum())
    traced = jax.jit(both).trace(np.ones((3, 3, 2, 2), "f4"), np.ones((1, 8, 8, 2), "f4"))
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    for operation in ("convolution", "reduce_window", "select_and_scatter"):
        assert (f"stablehlo.{operation}" in text) == (platform != "cpu")
    assert ("stablehlo.concatenate" in text) == (platform == "cpu")

"""The shapes of published models, for work that needs neither weights nor a network."""

import os
from typing import Any

import jax
import numpy as np

from lljax.models.bert import BertConfig
from lljax.models.resnet import ResNetConfig
from lljax.models.revisions import split_revision
from lljax.models.t5_layers import T5Config

# Size -> (width, heads, head_dim, mlp_dim, layers in each stack), as in T5X's example configs.
_VERSION_1_0 = {
    "small": (512, 8, 64, 2048, 6),
    "base": (768, 12, 64, 3072, 12),
    "large": (1024, 16, 64, 4096, 24),
    "3b": (1024, 32, 128, 16384, 24),
    "11b": (1024, 128, 128, 65536, 24),
}
_VERSION_1_1 = {
    "small": (512, 6, 64, 1024, 8),
    "base": (768, 12, 64, 2048, 12),
    "large": (1024, 16, 64, 2816, 24),
    "xl": (2048, 32, 64, 5120, 24),
    "xxl": (4096, 64, 64, 10240, 24),
}

PUBLISHED = {
    prefix + size: T5Config(
        32128, width, heads, head_dim, mlp_dim, layers, layers, gated=gated, tied_output=not gated
    )
    for prefix, sizes, gated in [
        ("google-t5/t5-", _VERSION_1_0, False),
        ("google/t5-v1_1-", _VERSION_1_1, True),
        ("google/flan-t5-", _VERSION_1_1, True),
    ]
    for size, (width, heads, head_dim, mlp_dim, layers) in sizes.items()
}
PUBLISHED |= {f"google/t5-{n}-lm-adapt": PUBLISHED[f"google/t5-v1_1-{n}"] for n in _VERSION_1_1}
ENCODERS = {
    "google-bert/bert-base-uncased": BertConfig(),
    "google-bert/bert-large-uncased": BertConfig(
        width=1024, num_heads=16, mlp_dim=4096, num_layers=24
    ),
    "distilbert/distilbert-base-uncased": BertConfig(
        num_layers=6, num_token_types=0, has_pooler=False
    ),
    "FacebookAI/roberta-base": BertConfig(
        epsilon=1e-5, vocab_size=50265, num_token_types=1, pad=1, first_position=2
    ),
    "microsoft/resnet-18": ResNetConfig(),
    "microsoft/resnet-50": ResNetConfig((3, 4, 6, 3), (256, 512, 1024, 2048), bottleneck=True),
}
# The loaders give these a published shape, weights of zero and a made-up vocabulary.
STAND_INS: dict[str, Any] = {f"shape:{name}": each for name, each in (PUBLISHED | ENCODERS).items()}


def stand_in(model: Any) -> Any:
    """The name of what has the model's shape and needs no files, or else the model itself."""
    if not isinstance(model, str) or os.path.isdir(model):
        return model
    name = f"shape:{split_revision(model)[0]}"
    return name if name in STAND_INS else model


def zeros(shapes: Any) -> Any:
    """Arrays that take no memory."""
    return jax.tree.map(lambda x: np.broadcast_to(np.zeros((), x.dtype), x.shape), shapes)

"""The networks under a classifier's head, behind one interface."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from lljax.models.bert.model import Bert, BertConfig
from lljax.models.layers.binding import bind
from lljax.models.layers.dropout import Dropout, token_seeds
from lljax.models.layers.linear import LINEAR_KERNELS
from lljax.models.mlp import Mlp, MlpConfig
from lljax.models.t5.model import PAD, T5, T5Config
from lljax.models.trees import Params
from lljax.models.vision.resnet import ResNet, ResNetConfig
from lljax.models.vision.vit import Vit, VitConfig

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Features = tuple[jax.Array, Params | None]


class Body:
    """A network from inputs to features, as a pure function. A subclass is a frozen dataclass."""

    config: Any
    module: Any
    adapted_in_layer: ClassVar[str | None] = None  # See `with_adapters`.
    couples_examples: ClassVar[bool] = True  # Whether a batch's examples may affect each other.

    @property
    def width(self) -> int:
        """The number of features."""
        return self.config.width

    @property
    def drops(self) -> bool:
        """Whether it has any dropout."""
        return bool(self.config.dropout_rate or getattr(self.config, "attention_dropout_rate", 0))

    def features(self, params: Params, inputs: jax.Array, seeds: jax.Array | None) -> Features:
        """Returns features [batch, width], and the running statistics if it has any.

        It takes a seed for each example in training, and None in evaluation.
        """
        raise NotImplementedError

    def is_statistic(self, path: str) -> bool:
        return path.endswith(("/mean", "/var"))

    def with_dropout(self: Any, rate: float) -> "Body":
        return replace(self, config=replace(self.config, dropout_rate=rate))

    def without_padding(self, inputs: np.ndarray) -> np.ndarray:
        """Returns `inputs` less the columns that are padding in every row, in steps of 32."""
        if not hasattr(self.config, "vocab_size"):
            return inputs
        longest = (inputs != getattr(self.config, "pad", PAD)).sum(1).max(initial=1)
        return inputs[:, : longest + -longest % 32]

    def to_json(self: Any) -> dict[str, Any]:
        kind = next(name for name, (kind, _) in _KINDS.items() if isinstance(self, kind))
        return {"kind": kind} | asdict(self)


@dataclass(frozen=True)
class MlpBody(Body):
    config: MlpConfig
    module = Mlp
    couples_examples = False

    def features(self, params: Params, inputs: jax.Array, seeds: jax.Array | None) -> Features:
        x = inputs / 255 if inputs.dtype == np.uint8 else inputs
        return bind(Mlp, self.config, params)(x, _spread(seeds, 1)), None


@dataclass(frozen=True)
class ResNetBody(Body):
    """Images are enlarged to `image_size` on the device. Floats count as normalised already."""

    config: ResNetConfig
    image_size: int
    module = ResNet

    def features(self, params: Params, inputs: jax.Array, seeds: jax.Array | None) -> Features:
        resnet = bind(ResNet, self.config, params)
        features = resnet(_pixels(inputs, self.image_size, *IMAGENET), _spread(seeds, 1))
        return features, nnx.to_pure_dict(nnx.state(resnet, nnx.BatchStat))


@dataclass(frozen=True)
class VitBody(Body):
    """A ViT or a DINOv2, whose features are the state of the class token.

    Attributes:
        config: The network's shape.
        image_size: The side to which images are enlarged on the device, rounded up to patches.
    """

    config: VitConfig
    image_size: int
    module = Vit
    adapted_in_layer = LINEAR_KERNELS
    couples_examples = False

    def features(self, params: Params, inputs: jax.Array, seeds: jax.Array | None) -> Features:
        return self.states(params, inputs, seeds)[:, 0], None

    def states(
        self,
        params: Params,
        inputs: jax.Array,
        seeds: jax.Array | None = None,
        prompts: jax.Array | None = None,
    ) -> jax.Array:
        """Returns the last states [batch, 1 + prompts, width] of the class token and the prompts.

        Args:
            params: The body's parameters.
            inputs: Images [batch, height, width, 3].
            seeds: A uint32 seed for each image's dropout, or None in evaluation.
            prompts: Vectors [batch, prompts, width] that join each image's tokens.
        """
        config, side = self.config, math.ceil(self.image_size / self.config.patch_size)
        x = _pixels(inputs, side * config.patch_size, config.mean, config.std)
        tokens = 1 + side**2 + (0 if prompts is None else prompts.shape[1])
        return bind(Vit, config, params).states(x, _spread(seeds, tokens), prompts)


@dataclass(frozen=True)
class BertBody(Body):
    """The state of the first token. What follows the first `separator` is a pair's second text."""

    config: BertConfig
    separator: int
    module = Bert
    adapted_in_layer = LINEAR_KERNELS
    couples_examples = False

    def features(self, params: Params, inputs: jax.Array, seeds: jax.Array | None) -> Features:
        dropout = Dropout(self.config.dropout_rate, _spread(seeds, 1), "features")
        return dropout.per_example(self.states(params, inputs, seeds, leading=1)[:, 0]), None

    def states(
        self,
        params: Params,
        inputs: jax.Array,
        seeds: Any = None,
        leading: int | None = None,
        paired: bool = True,
    ) -> jax.Array:
        has_types = paired and self.config.num_token_types > 1
        types = jnp.int32(self.is_second(inputs)) if has_types else None
        bert = bind(Bert, self.config, params)
        return bert(inputs, types, _spread(seeds, inputs.shape[1]), leading)

    def is_second(self, inputs: Any) -> Any:
        """Returns a mask of the tokens that come after the first separator."""
        ends = inputs == self.separator
        return ends.cumsum(-1) > ends

    def in_second_text(self, inputs: Any) -> Any:
        """Returns a mask of the second text's own tokens, without its separator or padding."""
        return self.is_second(inputs) & (inputs != self.separator) & (inputs != self.config.pad)


@dataclass(frozen=True)
class T5Body(Body):
    """The decoder's first output, scaled as for the model's own vocabulary."""

    config: T5Config
    module = T5
    couples_examples = False

    def features(self, params: Params, inputs: jax.Array, seeds: jax.Array | None) -> Features:
        t5 = bind(T5, self.config, params)
        encoded = t5.encode(inputs, _spread(seeds, inputs.shape[1]))
        scale = self.config.width**-0.5 if self.config.tied_output else 1
        return t5.decode_first(encoded, _spread(seeds, 1)) * scale, None


_KINDS: dict[str, tuple[Any, Any]] = {
    "mlp": (MlpBody, MlpConfig),
    "resnet": (ResNetBody, ResNetConfig),
    "vit": (VitBody, VitConfig),
    "bert": (BertBody, BertConfig),
    "t5": (T5Body, T5Config),
}


def from_json(stored: dict[str, Any]) -> Body:
    kind, config = _KINDS[stored["kind"]]
    settings = {k: tuple(v) if isinstance(v, list) else v for k, v in stored["config"].items()}
    rest = {key: value for key, value in stored.items() if key not in ("kind", "config")}
    return kind(config(**settings), **rest)


def _pixels(images: jax.Array, side: int, mean: Any, std: Any) -> jax.Array:
    if images.dtype == np.uint8:
        images = (images / 255 - np.float32(mean)) / np.float32(std)
    return jax.image.resize(images, (len(images), side, side, 3), "bilinear")


def _spread(seeds: jax.Array | None, length: int) -> jax.Array | None:
    return None if seeds is None else token_seeds(seeds[:, None], jnp.arange(length))

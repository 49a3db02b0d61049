"""ResNet (He et al. 2016), whose bottlenecks stride in their 3 x 3 convolution."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import nnx

from lljax.models.layers.dropout import Dropout
from lljax.models.vision.convolution import convolve, max_pool

_INITIALIZER = nnx.initializers.variance_scaling(2.0, "fan_out", "normal")


@dataclass(frozen=True)
class ResNetConfig:
    """The shape of a ResNet. The defaults are those of ResNet-18.

    Attributes:
        depths: The number of blocks in each stage.
        widths: The number of output channels of each stage.
        stem_width: The number of output channels of the first convolution.
        bottleneck: Whether a block is a bottleneck of three convolutions, instead of two 3 x 3.
        dropout_rate: The rate of dropout between a block's convolutions.
        dtype: The type of the convolutions.
        axis_name: The named axis over which a training batch is spread, for batch statistics.
    """

    depths: tuple[int, ...] = (2, 2, 2, 2)
    widths: tuple[int, ...] = (64, 128, 256, 512)
    stem_width: int = 64
    bottleneck: bool = False
    dropout_rate: float = 0.0
    dtype: str = "float32"
    axis_name: str | None = None

    @property
    def width(self) -> int:
        return self.widths[-1]


class NormedConvolution(nnx.Module):
    """A convolution followed by batch normalisation. `shape` is (size, inputs, outputs)."""

    def __init__(
        self, config: ResNetConfig, shape: tuple[int, int, int], stride: int, rngs: nnx.Rngs
    ):
        size, inputs, outputs = shape
        self.stride = stride
        self.dtype = config.dtype
        self.kernel = nnx.Param(_INITIALIZER(rngs.params(), (size, size, inputs, outputs)))
        self.norm = nnx.BatchNorm(
            outputs, momentum=0.9, axis_name=config.axis_name, use_fast_variance=False, rngs=rngs
        )

    def __call__(self, x: jax.Array, training: bool) -> jax.Array:
        x = convolve(x.astype(self.dtype), self.kernel[...].astype(self.dtype), self.stride)
        return self.norm(x.astype(jnp.float32), use_running_average=not training)


class Block(nnx.Module):
    def __init__(
        self, config: ResNetConfig, inputs: int, outputs: int, stride: int, rngs: nnx.Rngs
    ):
        if config.bottleneck:
            inner = outputs // 4
            shapes = [(1, inputs, inner), (3, inner, inner), (1, inner, outputs)]
            strides = [1, stride, 1]
        else:
            shapes = [(3, inputs, outputs), (3, outputs, outputs)]
            strides = [stride, 1]
        self.depth = len(shapes)
        self.projects = inputs != outputs or stride != 1
        for index, shape in enumerate(shapes):
            setattr(self, f"layers_{index}", NormedConvolution(config, shape, strides[index], rngs))
        if self.projects:
            self.shortcut = NormedConvolution(config, (1, inputs, outputs), stride, rngs)

    def __call__(self, x: jax.Array, dropout: Dropout) -> jax.Array:
        training = dropout.seeds is not None
        y = self.layers_0(x, training)
        for index in range(1, self.depth):
            y = dropout.in_layer(index).per_example(nnx.relu(y))
            y = getattr(self, f"layers_{index}")(y, training)
        return nnx.relu(y + (self.shortcut(x, training) if self.projects else x))


class ResNet(nnx.Module):
    """A ResNet without its classifier.

    Giving it `seeds` [batch, 1] turns on training mode, in which it applies dropout, normalises by
    the batch's statistics, and updates its running statistics.
    """

    def __init__(self, config: ResNetConfig, rngs: nnx.Rngs):
        self.config = config
        inputs = config.stem_width
        names = []
        self.stem = NormedConvolution(config, (7, 3, inputs), 2, rngs)
        for stage, (depth, width) in enumerate(zip(config.depths, config.widths, strict=True)):
            for index in range(depth):
                names.append(f"block_{stage}_{index}")
                stride = 2 if stage > 0 and index == 0 else 1
                setattr(self, names[-1], Block(config, inputs, width, stride, rngs))
                inputs = width
        self.blocks = tuple(names)

    def __call__(self, images: jax.Array, seeds: jax.Array | None = None) -> jax.Array:
        """Returns features [batch, width] of normalised images [batch, height, width, 3]."""
        x = max_pool(nnx.relu(self.stem(images, seeds is not None)), 3, 2)
        for name in self.blocks:
            x = getattr(self, name)(x, Dropout(self.config.dropout_rate, seeds, name))
        return x.mean(axis=(1, 2))

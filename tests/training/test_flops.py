import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lljax.models.layers.projection import project
from lljax.models.vision.convolution import convolve
from lljax.training import flops

X, W = np.ones((5, 7), "f4"), np.ones((7, 7), "f4")
PRODUCT = 2 * 5 * 7 * 7


def count(function, *arguments, **settings):
    return flops.count(jax.jit(function).trace(*arguments), **settings)


def layers(layer):
    return lambda x, w: jax.lax.scan(lambda x, _: (layer(x, w), None), x, length=4)[0].sum()


@pytest.mark.parametrize("wrap", [lambda layer: layer, jax.checkpoint, jax.jit])
def test_each_turn_of_a_scan_counts_and_remat_does_not(wrap):
    loss = layers(wrap(lambda x, w: jnp.tanh(x @ w)))
    assert count(jax.grad(loss, (0, 1)), X, W) == 4 * 3 * PRODUCT


def test_a_loop_of_unknown_length():
    def steps(x, w, n):
        return jax.lax.fori_loop(0, n, lambda _, x: x @ w, x)

    assert count(steps, X, W, 3) is None
    assert count(steps, X, W, 3, is_step=True) == PRODUCT


def test_a_convolution_counts_as_an_accelerator_runs_it():
    images, kernel = np.ones((2, 8, 8, 3), "f4"), np.ones((3, 3, 3, 5), "f4")
    gradient = jax.grad(lambda x, k: (convolve(x, k, 2) ** 2).sum(), (0, 1))
    assert count(gradient, images, kernel) == 3 * 2 * (2 * 4 * 4 * 5) * (3 * 3 * 3)


def test_a_choice_by_platform():
    def either(x, w):
        return jax.lax.platform_dependent(x, cpu=lambda x: x @ w @ w, default=lambda x: x @ w)

    assert count(either, X, W) == PRODUCT


def test_the_gradient_of_a_frozen_kernel_does_not_count():
    loss = layers(lambda x, w: jnp.tanh(project(x, w)))
    assert count(jax.grad(loss), X, W) == 4 * 2 * PRODUCT

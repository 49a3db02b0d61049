import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lljax.models.layers.projection import project


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_derivatives_of_two_orders_are_those_of_the_plain_product(shape):
    generator = np.random.default_rng(0)
    point = tuple(generator.normal(size=s).astype("f4") for s in ((2, 4, shape[0]), shape))

    def derivatives(product):
        gradient = jax.grad(lambda point: jnp.sin(product(*point)).sum())
        backward = jax.grad(lambda point: (gradient(point)[1] ** 2).sum())
        return jax.tree.leaves([jax.jvp(gradient, (point,), (point,)), backward(point)])

    for ours, plain in zip(derivatives(project), derivatives(jnp.matmul), strict=True):
        np.testing.assert_allclose(ours, plain, rtol=1e-4, atol=1e-4)

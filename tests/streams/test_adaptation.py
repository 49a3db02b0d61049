"""The meta loss, local adaptation, and the neighbours that both use."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from sklearn.neighbors import NearestNeighbors

from lljax.memory.episodic import Memory
from lljax.memory.rows import take
from lljax.streams import LocalAdaptation, MetaLoss
from lljax.training import Sums


def rows_of(stage, *shape, start=0):
    rows = take(stage.rows(), start + np.arange(np.prod(shape)).reshape(shape))
    return stage.plain_fit().main.collate(rows | {"weights": np.ones(shape, "f4")}, seen=36)


@pytest.mark.parametrize("at_once", [None, 2])
def test_the_meta_gradient_matches_finite_differences(at_once):
    def plain(w, rows):
        losses = jnp.log1p((jnp.tanh(rows["x"] @ w) - rows["y"]) ** 2)
        return Sums({"all": losses @ rows["weights"]}, jnp.float32(rows["weights"].sum()))

    generator, meta = np.random.default_rng(0), MetaLoss(0.5, 4, at_once=at_once)
    groups = {
        name: {
            "x": generator.normal(size=(3, size, 5)),
            "y": generator.normal(size=(3, size)),
            "weights": np.ones((3, size)),
        }
        for name, size in (("own", 1), ("near", 4))
    }
    groups["near"]["weights"][0, 2:] = 0

    def losses(w, rows, group):
        return np.log1p((np.tanh(rows["x"][group] @ w) - rows["y"][group]) ** 2)

    def slope(function, w, step):
        return np.array([function(w + d) - function(w - d) for d in step * np.eye(5)]) / (2 * step)

    def adapted(w, n):
        near = groups["near"]
        inner = slope(lambda w: np.average(losses(w, near, n), weights=near["weights"][n]), w, 1e-5)
        return w - 0.5 * inner

    w, own = generator.normal(size=5), groups["own"]
    expected = {
        "second": slope(lambda w: sum(losses(adapted(w, n), own, n)[0] for n in range(3)), w, 1e-4),
        "first": sum(
            slope(lambda v, n=n: losses(v, own, n)[0], adapted(w, n), 1e-5) for n in range(3)
        ),
    }
    assert np.abs(expected["first"] - expected["second"]).max() > 0.01
    with jax.enable_x64():
        for order, gradient in expected.items():
            found = jax.grad(
                lambda w, o=order: replace(meta, order=o).objective(plain, w, groups).total
            )
            np.testing.assert_allclose(found(w), gradient, atol=1e-6)


def test_the_meta_gradient_of_a_bert_matches_finite_differences(stage):
    groups = {"own": rows_of(stage, 1, 2), "near": rows_of(stage, 1, 4, start=2)}
    flat, unravel = ravel_pytree(stage.load(None))
    meta = MetaLoss(0.1, 4, group=2)
    both = jax.jit(
        jax.value_and_grad(lambda w: meta.objective(stage.problem.loss, unravel(w), groups).total)
    )
    gradient = both(flat)[1]
    step = 1e-3 * gradient / np.linalg.norm(gradient)
    difference = (both(flat + step)[0] - both(flat - step)[0]) / 2
    assert float(difference) == pytest.approx(float(gradient @ step), rel=0.01)


@pytest.mark.parametrize("head_only", [False, True])
def test_adaptation_is_descent_on_the_whole_model_and_leaves_it_as_it_was(stage, head_only):
    settings = LocalAdaptation(True, 3, 2, 0.2, pull=0.5, optimizer="sgd", head_only=head_only)
    params, batches = stage.runtime.partitioner.place(stage.load(None)), rows_of(stage, 3, 2)
    before = np.array(ravel_pytree(params)[0])
    adapted = settings.adapt(stage.runtime, params, batches)
    np.testing.assert_array_equal(ravel_pytree(params)[0], before)

    expected, gradient = params, jax.jit(jax.grad(lambda p, r: stage.problem.loss(p, r).total / 2))
    for step in range(3):
        pulled = optax.tree.sub(expected, params)
        grads = optax.tree.add_scale(gradient(expected, take(batches, step)), 2 * 0.5, pulled)
        expected = optax.tree.add_scale(expected, -0.2, grads)
        expected |= {"body": params["body"]} if head_only else {}
    assert np.abs(ravel_pytree(adapted)[0] - before).max() > 0.01
    np.testing.assert_allclose(ravel_pytree(adapted)[0], ravel_pytree(expected)[0], atol=1e-5)


def test_neighbours_are_the_exact_ones_among_those_written_so_far():
    generator = np.random.default_rng(0)
    keys, queries = (generator.normal(size=(n, 8)).astype("f4") for n in (50, 40))
    memory = Memory({"keys": keys, "positions": 2 * np.arange(50)})
    distances, expected = NearestNeighbors().fit(keys[:20]).kneighbors(queries, 5)
    found, squared = memory.nearest(queries, 5, now=40)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_allclose(squared, distances**2, rtol=1e-4)
    assert np.sort(memory.nearest(queries, 100, now=4)[0][0])[-3:].tolist() == [-1, 0, 1]

    # A replayed example is not its own neighbour.
    near = MetaLoss(neighbours=5).near(memory, memory.gather(np.arange(20)[:, None]), now=40)
    np.testing.assert_array_equal(near, NearestNeighbors().fit(keys[:20]).kneighbors()[1])


@pytest.mark.parametrize("clusters", [1, 3])
def test_neighbours_are_exact_among_keys_that_lie_close_together(clusters):
    """As those of a model with random weights do."""
    generator = np.random.default_rng(0)
    centres = generator.normal(size=(clusters, 32))
    points = centres[np.arange(70) % clusters] + 1e-3 * generator.normal(size=(70, 32))
    keys, queries = np.split(points.astype(np.float32), [50])
    exact = ((queries[:, None].astype(np.float64) - keys) ** 2).sum(-1)
    found, squared = Memory({"keys": keys, "positions": np.arange(50)}).nearest(queries, 5)
    np.testing.assert_array_equal(found, exact.argsort(1)[:, :5])
    np.testing.assert_allclose(squared, np.sort(exact)[:, :5], rtol=1e-4)

"""Each measure on a quadratic, where the answer is known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lljax import analysis
from lljax.analysis import curvature
from lljax.errors import UserError

CURVATURES = np.float32([9, 5, 5, 2, 1, 0.5, 0.25, 0.125])
ROTATION = np.float32(np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0])
WEIGHTS = np.float32([1, -2, 0.5, 3, -1, 2, -0.5, 1])


def tree(vector):
    return {"a": vector[:2], "b": vector[2:].reshape(2, 3)}


def quadratic(rotation):
    def loss(params):
        return (
            CURVATURES @ (rotation @ jnp.concatenate([params["a"], params["b"].ravel()])) ** 2 / 2
        )

    return loss


def test_eigenvalues():
    found = analysis.top_eigenvalues(quadratic(ROTATION), tree(WEIGHTS), count=4)
    np.testing.assert_allclose(found, CURVATURES[:4], rtol=1e-4)


def test_sharpness_over_all_parameters_is_at_the_far_corner():
    loss, corner = quadratic(np.eye(8)), WEIGHTS + np.sign(WEIGHTS) * 0.01 * (1 + abs(WEIGHTS))
    expected = 100 * (loss(tree(corner)) - loss(tree(WEIGHTS))) / (1 + loss(tree(WEIGHTS)))
    assert analysis.sharpness(loss, tree(WEIGHTS), 0.01, None) == pytest.approx(
        float(expected), rel=1e-3
    )


def test_sharpness_in_a_subspace_is_the_best_of_its_corners(monkeypatch):
    monkeypatch.setattr(curvature, "_BLOCK", 3)
    space, loss = curvature.Subspace(8, 2, seed=0), quadratic(ROTATION)
    matrix = np.column_stack([space.times(z) for z in np.eye(2)])
    np.testing.assert_allclose(np.linalg.norm(matrix, axis=0), 1, rtol=1e-6)
    assert matrix.min() >= 0 and len(np.unique(matrix)) == 16
    bound = 0.01 * (1 + abs(np.linalg.pinv(matrix) @ WEIGHTS))
    most = max(loss(tree(WEIGHTS + matrix @ (bound * [a, b]))) for a in (-1, 1) for b in (-1, 1))
    expected = 100 * (most - loss(tree(WEIGHTS))) / (1 + loss(tree(WEIGHTS)))
    assert analysis.sharpness(loss, tree(WEIGHTS), 0.01, 2) == pytest.approx(
        float(expected), rel=1e-3
    )


def test_the_plane_has_orthonormal_axes():
    first, second, third = np.float32(np.random.default_rng(1).normal(size=(3, 8)))
    loss = quadratic(ROTATION)
    plane = analysis.loss_plane(loss, [*map(tree, (first, second, third))], points=3)
    u = (third - first) / np.linalg.norm(third - first)
    v = second - first - (second - first) @ u * u
    v /= np.linalg.norm(v)
    expected = [[loss(tree(first + x * u + y * v)) for x in plane.x] for y in plane.y]
    np.testing.assert_allclose(plane.losses, expected, rtol=1e-4)
    np.testing.assert_allclose(first + plane.models @ [u, v], [first, second, third], atol=1e-5)
    with pytest.raises(UserError, match="one line"):
        analysis.loss_plane(loss, [*map(tree, (first, second, second))])


def test_the_line():
    loss = quadratic(ROTATION)
    found = analysis.loss_line(loss, tree(0 * WEIGHTS), tree(WEIGHTS), 3)
    np.testing.assert_allclose(found, np.multiply([0, 0.25, 1], loss(tree(WEIGHTS))), rtol=1e-5)


def test_the_gradient_quotient_of_a_diagonal_quadratic_is_its_mean_curvature():
    found = analysis.gradient_quotient(quadratic(np.eye(8)), tree(WEIGHTS))
    assert found == pytest.approx(CURVATURES.mean(), rel=1e-3)


def test_metainit_lowers_the_quotient_by_norms_alone():
    def loss(params, key):
        x = jax.random.normal(key, (16, 8))
        return jnp.mean((jnp.tanh(x @ params["w"] + params["b"]) @ params["v"]) ** 2)

    w, v = 3 * np.float32(np.random.default_rng(0).normal(size=(2, 8, 8)))
    before, key = {"w": w, "v": v, "b": np.ones(8, "f4")}, jax.random.key(0)
    after = analysis.metainit(loss, before, key, steps=100)
    quotients = [analysis.gradient_quotient(lambda p: loss(p, key), p) for p in (before, after)]
    assert quotients[1] < quotients[0] / 10
    np.testing.assert_array_equal(after["b"], before["b"])
    for name in "wv":
        ratios = after[name] / before[name]
        np.testing.assert_allclose(ratios, abs(ratios.mean()), rtol=1e-3)

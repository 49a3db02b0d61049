import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from lljax.transforms import sama, sama_gradient

X, Y, W, C = (np.random.default_rng(n).normal(size=s) for n, s in enumerate([(8, 3), 8, 3, 8]))


def base_loss(w, c, rows=slice(None)):
    return jnp.mean(
        jax.nn.sigmoid(c[rows]) * (jnp.tanh(jnp.asarray(X)[rows] @ w) - jnp.asarray(Y)[rows]) ** 2
    )


def meta_loss(w, c):
    return jnp.sum(jnp.cos(X @ w)) + 0.01 * jnp.sum(c**2)


@pytest.mark.parametrize("optimizer", [optax.sgd(0.3), optax.adam(0.1)], ids=["sgd", "adam"])
def test_it_converges_to_the_gradient_through_one_step(optimizer):
    with jax.enable_x64():
        w, c = jnp.array(W), jnp.array(C)
        state = optimizer.init(w)
        for _ in range(5):
            step, state = optimizer.update(jax.grad(base_loss)(w, c), state)
            w += step

        def unrolled(c):
            return meta_loss(w + optimizer.update(jax.grad(base_loss)(w, c), state)[0], c)

        exact = jax.grad(unrolled)(c)
        errors = [
            np.abs(sama_gradient(base_loss, meta_loss, optimizer, state, w, c, a) - exact).max()
            for a in (1e-1, 1e-2, 1e-3, 1e-4)
        ]
    assert np.all(np.divide(errors[:-1], errors[1:]) > 50) and errors[-1] < 1e-8


def test_devices_with_their_own_examples_give_the_whole_gradient():
    sgd, w, c = optax.sgd(0.3), jnp.array(W), jnp.array(C)

    def on_device(rows):
        own = lambda w, c: base_loss(w, c, rows)  # noqa: E731
        return sama_gradient(own, meta_loss, sgd, sgd.init(w), w, c, axis_name="data")

    each = jax.vmap(on_device, axis_name="data")(np.arange(8).reshape(4, 2))
    whole = sama_gradient(base_loss, meta_loss, sgd, sgd.init(w), w, c)
    np.testing.assert_allclose(each, np.tile(whole, (4, 1)), atol=1e-6)


def test_the_transform_moves_the_meta_parameters_now_and_then():
    adam, params = optax.adam(0.1), {"base": jnp.append(W, 0), "meta": jnp.array(C)}
    losses = [lambda w, c, f=f: f(w[:3], c) for f in (base_loss, meta_loss)]  # One has no gradient.
    grad_fn, meta_grad_fn = (jax.grad(lambda p, f=f: f(p["base"], p["meta"])) for f in losses)
    tx = sama(adam, optax.sgd(1.0), every=3)
    update = jax.jit(
        lambda p, s: tx.update(grad_fn(p), s, p, grad_fn=grad_fn, meta_grad_fn=meta_grad_fn)
    )
    state = tx.init(params)
    for step in range(1, 7):
        expected = sama_gradient(*losses, adam, state.base, params["base"], params["meta"])
        base = adam.update(grad_fn(params)["base"], state.base)[0]
        updates, state = update(params, state)
        assert np.isfinite(expected).all() and np.abs(expected).max() > 0.01
        np.testing.assert_allclose(updates["meta"], -expected * (step % 3 == 0), atol=1e-5)
        np.testing.assert_allclose(updates["base"], base, atol=1e-6)
        params = optax.apply_updates(params, updates)

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from lljax.transforms import EwcState, ewc_penalty, replay_mixing, sam

START, FISHER, ANCHOR = np.array([[1.0, -2.0, 0.5], [0.5, 0.0, 2.0], [0.0, 1.0, 1.0]])
grad_fn = jax.grad(lambda tree: sum(jnp.sum(w**4) / 4 for w in jax.tree.leaves(tree)))
replay_grad_fn = jax.grad(lambda tree: sum(jnp.sum(jnp.sin(w)) for w in jax.tree.leaves(tree)))


def split(vector):
    """Two leaves, so that a norm per leaf would be told from the global one."""
    return [jnp.asarray(vector[:1]), jnp.asarray(vector[1:])]


def objective():
    past = EwcState(split(FISHER), split(ANCHOR))
    return optax.chain(replay_mixing(0.5), ewc_penalty(3.0, past))


def train(tx, steps=3):
    @jax.jit
    def step(params, state):
        updates, state = tx.update(
            grad_fn(params), state, params, grad_fn=grad_fn, replay_grad_fn=replay_grad_fn
        )
        return optax.apply_updates(params, updates), state

    params = split(START)
    state = tx.init(params)
    for _ in range(steps):
        params, state = step(params, state)
    return np.concatenate(params), state


def reference(gradient, rho):
    w, velocity = START, 0
    for _ in range(3):
        g = gradient(w)
        velocity = 0.9 * velocity + gradient(w + rho * g / np.linalg.norm(g))
        w = w - 0.02 * velocity
    return w


def test_matches_numpy():
    result, _ = train(sam(optax.sgd(0.02, momentum=0.9), rho=0.3))
    np.testing.assert_allclose(result, reference(lambda w: w**3, 0.3), rtol=1e-5)


def test_both_passes_see_the_whole_objective():
    result, _ = train(sam(optax.sgd(0.02, momentum=0.9), rho=0.3, objective=objective()))
    expected = reference(lambda w: w**3 + 0.5 * np.cos(w) + 6 * FISHER * (w - ANCHOR), 0.3)
    np.testing.assert_allclose(result, expected, rtol=1e-5)


def test_the_objectives_state_moves_once_and_both_passes_start_from_it():
    tx = sam(optax.sgd(0.02), rho=0.3, objective=optax.trace(decay=0.5))
    result, state = train(tx, steps=2)
    w, trace = START, 0
    for _ in range(2):
        g = w**3 + 0.5 * trace
        w, trace = w - 0.02 * ((w + 0.3 * g / np.linalg.norm(g)) ** 3 + 0.5 * trace), g
    np.testing.assert_allclose(result, w, rtol=1e-5)
    np.testing.assert_allclose(np.concatenate(state.objective.trace), trace, rtol=1e-5)


@pytest.mark.parametrize("rho", [0, jnp.zeros(())], ids=["number", "array"])
def test_zero_radius_is_the_chain(rho):
    result, _ = train(sam(optax.adam(0.1), rho, objective=objective()))
    expected, _ = train(optax.chain(objective(), optax.adam(0.1)))
    np.testing.assert_allclose(result, expected, rtol=1e-6)


def test_zero_gradient_gives_a_zero_step():
    tx, params = sam(optax.sgd(0.1)), jnp.zeros(3)
    step = jax.jit(lambda w: tx.update(grad_fn(w), tx.init(w), w, grad_fn=grad_fn)[0])
    np.testing.assert_array_equal(step(params), 0)


def test_the_optimizer_gets_the_unperturbed_parameters_and_the_extra_arguments():
    def update(updates, state, params, *, factor, **others):
        return factor * params, state

    tx = sam(optax.GradientTransformationExtraArgs(lambda _: (), update), rho=1.0)
    params = jnp.array([1.0, 2.0])
    updates, _ = tx.update(params, tx.init(params), params, grad_fn=grad_fn, factor=3)
    np.testing.assert_array_equal(updates, [3, 6])


def test_the_radius_can_follow_a_schedule():
    scheduled = optax.inject_hyperparams(lambda rho: sam(optax.sgd(0.02, momentum=0.9), rho))
    result, _ = train(scheduled(rho=optax.constant_schedule(0.3)))
    np.testing.assert_allclose(result, reference(lambda w: w**3, 0.3), rtol=1e-5)


def test_mistakes_are_named():
    tx, params = sam(optax.sgd(0.1)), jnp.ones(2)
    with pytest.raises(ValueError, match="grad_fn=grad_fn"):
        tx.update(params, tx.init(params), params)
    with pytest.raises(ValueError, match="rho >= 0"):
        sam(optax.sgd(0.1), rho=-0.1)


def test_each_shard_steps_uphill_apart_and_the_optimizer_sees_their_mean():
    targets = np.float32([[1, 2, 3], [-4, 0, 2]])

    def report(grads, state, params, grad_fn):
        return (grads, grad_fn(params)), state

    counting = optax.scale_by_schedule(lambda count: 1.0)
    inner = optax.GradientTransformationExtraArgs(optax.init_empty_state, report)
    tx, params = sam(inner, 0.5, objective=counting, axis_name="shards"), jnp.asarray(START)

    def on_shard(target):
        def own(w):
            return (w - target) ** 3

        return tx.update(own(params), tx.init(params), params, grad_fn=own)

    (uphill, here), state = jax.vmap(on_shard, out_axes=None, axis_name="shards")(targets)
    slopes = (START - targets) ** 3
    moved = START + 0.5 * slopes / np.linalg.norm(slopes, axis=1, keepdims=True)
    np.testing.assert_allclose(uphill, ((moved - targets) ** 3).mean(0), rtol=1e-5)
    np.testing.assert_allclose(here, slopes.mean(0), rtol=1e-5)
    assert state.objective.count == 1 and state.objective.count.dtype == np.int32


@pytest.mark.parametrize(
    ("earlier", "shaped"),
    [
        (objective(), START**3 + 0.5 * np.cos(START) + 6 * FISHER * (START - ANCHOR)),
        (optax.clip(0.5), np.clip(START**3, -0.5, 0.5)),
    ],
    ids=["penalties", "clip"],
)
def test_an_earlier_transform_keeps_its_effect(earlier, shaped):
    result, _ = train(optax.chain(earlier, sam(optax.sgd(0.02), rho=0.3)), steps=1)
    uphill = START + 0.3 * shaped / np.linalg.norm(shaped)
    np.testing.assert_allclose(result, START - 0.02 * (shaped + uphill**3 - START**3), rtol=1e-5)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("compile_", [jax.jit, lambda f: f], ids=["jit", "eager"])
def test_the_second_gradient_is_exact_when_the_first_is_grad_fns(dtype, compile_):
    tx = sam(optax.identity(), rho=0.3)
    params = jnp.asarray(np.random.default_rng(0).normal(size=64), dtype)

    def gradient(w):  # It is tiny at w + ε, where any rounding error of the first would show.
        return w * w * jnp.where(w == params, 1.1, 1e-9).astype(w.dtype)

    def step(w, reuses):
        grads = gradient(w)
        own = (lambda p: grads if p is w else gradient(p)) if reuses else gradient
        return tx.update(grads, tx.init(w), w, grad_fn=own)[0]

    found, expected = (compile_(lambda w, r=r: step(w, r))(params) for r in (False, True))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("axis_name", [None, "shards"])
@pytest.mark.parametrize("shaping", [None, objective()], ids=["alone", "objective"])
def test_a_gradient_that_is_handed_back_is_not_used_again(shaping, axis_name):
    """lljax's own step returns its first gradient when it is given the same `params` object."""
    tx, computed = sam(optax.sgd(0.1), objective=shaping, axis_name=axis_name), []

    def step(params, grads):
        def reusing(w):
            if w is params:
                return grads
            computed.append(w)
            return grad_fn(w)

        return tx.update(grads, tx.init(params), params, grad_fn=reusing)

    jaxpr = jax.make_jaxpr(step, axis_env=[("shards", 2)])(split(START), split(START))
    assert len(computed) == 1
    assert "eq" not in {equation.primitive.name for equation in jaxpr.eqns}


def network_loss(w, x):
    return jnp.mean(jnp.tanh(jnp.tanh(x @ w) @ w) ** 2)


def accumulating(w, x):
    """The loss on each of two micro-batches, and the sum of their gradients."""

    def add(total, batch):
        value, grads = jax.value_and_grad(network_loss)(w, batch)
        return total + grads, value

    grads, values = jax.lax.scan(add, jnp.zeros_like(w), x.reshape(2, -1, x.shape[-1]))
    return values, grads


def plain_step(tx, w, state, x):
    def own(w):
        return jax.grad(network_loss)(w, x)

    return tx.update(own(w), state, w, grad_fn=own)


def step_with_aux(tx, w, state, x):
    value, grads = jax.value_and_grad(lambda w: (network_loss(w, x), w.sum()), has_aux=True)(w)
    return value, tx.update(grads, state, w, grad_fn=lambda w: jax.grad(network_loss)(w, x))


def steps_in_a_scan(tx, w, state, x):
    def body(carry, batch):
        value, (updates, state) = step_with_aux(tx, *carry, batch)
        return (carry[0] + updates, state), value

    return jax.lax.scan(body, (w, state), jnp.stack([x, x]))


def step_with_a_scan_inside(tx, w, state, x):
    return tx.update(accumulating(w, x)[1], state, w, grad_fn=lambda w: accumulating(w, x)[1])


def step_that_reuses_its_scan(tx, w, state, x):
    values, grads = accumulating(w, x)
    return values, tx.update(
        grads, state, w, grad_fn=lambda p: grads if p is w else accumulating(p, x)[1]
    )


@pytest.mark.parametrize(
    "step",
    [
        plain_step,
        step_with_aux,
        steps_in_a_scan,
        step_with_a_scan_inside,
        step_that_reuses_its_scan,
    ],
)
def test_a_jitted_step_costs_two_gradients(step):
    def flops(rho):
        tx, w, x = sam(optax.sgd(0.1), rho), np.ones((64, 64), "f4"), np.ones((256, 64), "f4")
        compiled = jax.jit(step, static_argnums=0).lower(tx, w, tx.init(w), x).compile()
        return compiled.cost_analysis()["flops"]

    assert flops(rho=0.05) / flops(rho=0) == pytest.approx(2, abs=0.1)

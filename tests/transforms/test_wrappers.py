"""The transforms inside optax's and Flax's wrappers, and on bfloat16 and complex weights."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from lljax import transforms as T

WEIGHTS = {"body": jnp.array([1.0, -2.0]), "head": jnp.array([3.0, 4.0])}
PAST = T.EwcState(*(optax.tree.full_like(WEIGHTS, value) for value in (2.0, 0.5)))
# Each takes the past tasks' EwcState.
TRANSFORMS = {
    "adafactor": lambda past: T.adafactor(0.1),
    "agem": lambda past: T.agem(),
    "ewc_penalty": lambda past: T.ewc_penalty(2.0, past),
    "nudged_sgd": lambda past: T.nudged_sgd(0.1, directions=1),
    "replay_mixing": lambda past: T.replay_mixing(0.5),
    "sam": lambda past: T.sam(
        optax.sgd(0.1), 0.5, objective=optax.chain(T.replay_mixing(), T.ewc_penalty(1.0, past))
    ),
}
every_transform = pytest.mark.parametrize("make", TRANSFORMS.values(), ids=TRANSFORMS.keys())


def loss(w):
    """The body's values shape the head's gradient."""
    return jnp.sum(w["body"] ** 2 * w["head"] ** 4) / 100


def replayed_loss(w):
    return -loss(w) + jnp.sum(jnp.sin(w["body"] + w["head"]))


def updates_of(tx, params, loss=loss, replayed_loss=replayed_loss, **extra):
    def gradient(of):  # optax takes a complex gradient as the conjugate of JAX's.
        return lambda w: optax.tree.conj(jax.grad(of)(w))

    extra |= {"grad_fn": gradient(loss), "replay_grad_fn": gradient(replayed_loss)}
    return jax.jit(lambda w: tx.update(extra["grad_fn"](w), tx.init(w), w, **extra)[0])(params)


def on_the_head(tx):
    return optax.partition({"head": tx, "body": optax.set_to_zero()}, {k: k for k in WEIGHTS})


# Two micro-batches. On each, the loss is sum((w - batch) ** 4) / 4.
START, FIRST, LAST = np.float32([[1, -2], [0.5, 1], [3, -1]])
MEAN = ((START - FIRST) ** 3 + (START - LAST) ** 3) / 2
ON_MEMORY = LAST - START + 1
UPHILL = START + 0.5 * MEAN / np.linalg.norm(MEAN)


def accumulated(tx, params, grad_fns_on):
    """The updates of `optax.MultiSteps(tx, 2)` after the second micro-batch."""
    tx = optax.MultiSteps(tx, 2)

    @jax.jit
    def step(state, batch):
        extra = grad_fns_on(batch)
        return tx.update(extra["grad_fn"](params), state, params, **extra)

    _, state = step(tx.init(params), FIRST)
    return step(state, LAST)[0]


@pytest.mark.parametrize(
    ("tx", "expected"),
    [
        (T.replay_mixing(0.5), MEAN + 0.5 * ON_MEMORY),
        (T.agem(), MEAN - MEAN @ ON_MEMORY / (ON_MEMORY @ ON_MEMORY) * ON_MEMORY),
        # The first axis is the sharpest on the last micro-batch, and the second on their mean.
        (T.nudged_sgd(0.1, directions=1), MEAN * [0.1, 1]),
        (T.sam(optax.sgd(1.0), 0.5), -(MEAN + (UPHILL - LAST) ** 3 - (START - LAST) ** 3)),
    ],
    ids=["replay_mixing", "agem", "nudged_sgd", "sam"],
)
def test_multisteps_gives_the_mean_gradient_and_the_last_batchs_functions(tx, expected):
    def grad_fns_on(batch):
        return {"grad_fn": lambda w: (w - batch) ** 3, "replay_grad_fn": lambda w: batch - w + 1}

    np.testing.assert_allclose(accumulated(tx, START, grad_fns_on), expected, rtol=1e-5)


def test_sama_under_multisteps_looks_ahead_by_the_mean_gradient():
    def grad_fns_on(batch):
        return {
            "grad_fn": jax.grad(lambda p: jnp.sum(p["meta"] * (p["base"] - batch) ** 2) / 2),
            "meta_grad_fn": jax.grad(lambda p: jnp.sum(p["base"] ** 2) / 2),
        }

    tx = T.sama(optax.sgd(0.1), optax.sgd(1.0), every=1)
    found = accumulated(tx, {"base": START, "meta": jnp.ones(2)}, grad_fns_on)
    step = -0.1 * (START - (FIRST + LAST) / 2)
    np.testing.assert_allclose(found["base"], step, rtol=1e-5)
    np.testing.assert_allclose(found["meta"], 0.1 * (START + step) * (START - LAST), rtol=1e-5)


@pytest.mark.parametrize(
    "tx",
    [
        optax.MultiSteps(T.sam(optax.sgd(1.0), 2.5), 1),
        T.sam(optax.MultiSteps(optax.sgd(1.0), 1), 2.5),
    ],
    ids=["nothing to accumulate", "inside sam"],
)
def test_multisteps_of_one_step_changes_nothing(tx):
    found = updates_of(tx, WEIGHTS["head"], lambda w: jnp.sum(w**2) / 2)
    np.testing.assert_allclose(found, [-4.5, -6])


def test_the_manuals_accumulation_is_sams_step_on_the_mean():
    manual = (Path(__file__).parents[2] / "docs" / "transforms.md").read_text(encoding="utf-8")
    (code,) = (x for x in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "lax.scan" in x)
    tx, w = T.sam(optax.sgd(0.01), rho=0.05), jnp.array([1.0, -2.0])
    names = {"jax": jax, "optax": optax, "tx": tx, "params": w, "state": tx.init(w)}
    names |= {"loss": lambda w, x: jnp.sum((w - x) ** 4), "batches": (jnp.array([0.0, 3.0]),)}
    exec(code, names)
    np.testing.assert_allclose(names["updates"], [0.141, 2.748], atol=1e-3)


def test_sam_on_one_group_of_a_partition():
    def half_the_squares(w):
        return (jnp.sum(w["body"] ** 2) + jnp.sum(w["head"] ** 2)) / 2

    tx = on_the_head(T.sam(optax.sgd(1.0), rho=2.5))
    found = updates_of(tx, WEIGHTS, half_the_squares, all_params=WEIGHTS)
    np.testing.assert_allclose([found["head"], found["body"]], [[-4.5, -6], [0, 0]], rtol=1e-6)


@every_transform
@pytest.mark.parametrize("nested", [False, True])
def test_a_group_moves_as_if_the_others_were_constants(make, nested):
    tx = optax.masked(make(PAST), dict.fromkeys(WEIGHTS, True)) if nested else make(PAST)
    losses = [lambda head, f=f: f(WEIGHTS | {"head": head}) for f in (loss, replayed_loss)]
    alone = updates_of(make(T.EwcState(*(x["head"] for x in PAST))), WEIGHTS["head"], *losses)
    found = updates_of(on_the_head(tx), WEIGHTS, all_params=WEIGHTS)
    np.testing.assert_allclose(found["head"], alone, rtol=1e-5)


@pytest.mark.parametrize("name", ["agem", "nudged_sgd", "replay_mixing", "sam"])
def test_a_group_asks_for_all_the_parameters(name):
    tx = T.sam(optax.sgd(0.1)) if name == "sam" else TRANSFORMS[name](None)
    with pytest.raises(ValueError, match=rf"{name} is inside optax\.masked.*all_params=params"):
        updates_of(on_the_head(tx), WEIGHTS)
    tx = optax.masked(tx, {"body": False, "head": True}, mask_compatible_extra_args=True)
    with pytest.raises(ValueError, match="mask_compatible_extra_args=False"):
        updates_of(tx, WEIGHTS, all_params=WEIGHTS)


@pytest.mark.parametrize("name", ["adafactor", "ewc_penalty"])
def test_a_group_with_no_gradient_function_needs_no_other_parameters(name):
    assert updates_of(on_the_head(TRANSFORMS[name](PAST)), WEIGHTS)["head"].all()


@pytest.mark.parametrize("extra", [{}, {"all_params": WEIGHTS}], ids=["left out", "given"])
def test_a_mask_in_sams_objective_sees_every_parameter_perturbed(extra):
    def replaying_on_the_head(w):
        grads = jax.grad(loss)(w)
        return grads | {"head": grads["head"] + jax.grad(replayed_loss)(w)["head"]}

    @jax.jit
    def second_gradient(w):
        grads = replaying_on_the_head(w)
        return replaying_on_the_head(optax.tree.add_scale(w, 0.5 / optax.tree.norm(grads), grads))

    objective = optax.masked(T.replay_mixing(), {"body": False, "head": True})
    found = updates_of(T.sam(optax.identity(), 0.5, objective=objective), WEIGHTS, **extra)
    np.testing.assert_allclose(
        jax.tree.leaves(found), jax.tree.leaves(second_gradient(WEIGHTS)), rtol=1e-5
    )


def test_sam_gives_all_the_parameters_to_a_mask_in_its_optimizer():
    """A run always wraps its optimizer in `sam`, and passes no `all_params`."""
    tx = on_the_head(T.replay_mixing())
    found, expected = updates_of(T.sam(tx, 0), WEIGHTS), updates_of(tx, WEIGHTS, all_params=WEIGHTS)
    np.testing.assert_array_equal(found["head"], expected["head"])


def test_a_group_calls_its_gradient_function_with_the_callers_own_tree():
    tx, seen = on_the_head(T.sam(optax.sgd(1.0))), []
    extra = {"grad_fn": lambda w: seen.append(w) or w, "all_params": WEIGHTS}
    tx.update(WEIGHTS, tx.init(WEIGHTS), WEIGHTS, **extra)
    assert [w is WEIGHTS for w in seen] == [False, True]


def sama_updates(tx, params, base_loss, meta_loss, **extra):
    grad_fn, meta_grad_fn = (
        lambda p, f=f: optax.tree.conj(jax.grad(f)(p)) for f in (base_loss, meta_loss)
    )
    extra |= {"grad_fn": grad_fn, "meta_grad_fn": meta_grad_fn}
    return jax.jit(lambda p, s: tx.update(grad_fn(p), s, p, **extra)[0])(params, tx.init(params))


def test_sama_with_part_of_the_base_left_out():
    def base(p):
        return p.get("anchor", p["base"])["scale"] * (p["base"]["w"] - p["meta"]) ** 2 / 2

    tx = T.sama(optax.sgd(0.25), optax.sgd(0.25), every=1)
    tx = optax.masked(tx, {"base": {"w": True, "scale": False}, "meta": True})
    params = {"base": {"w": 0.0, "scale": 2.0}, "meta": 2.0}
    losses = base, lambda p: (p["base"]["w"] - 3) ** 2 / 2
    with pytest.raises(ValueError, match=r"sama is inside optax\.masked.*all_params=params"):
        sama_updates(tx, params, *losses)
    found = sama_updates(tx, params, *losses, all_params=params)
    np.testing.assert_allclose([found["base"]["w"], found["meta"]], [1, 0.25])


@pytest.mark.parametrize(
    ("dtype", "turn"), [(jnp.bfloat16, 1), (jnp.complex64, 0.6 + 0.8j)], ids=["bfloat16", "complex"]
)
def test_samas_difference_on_other_weights(dtype, turn):
    # w steps from 4 to 3, where the meta loss's slope is -1, and follows c at half its pace.
    def base(p):
        return jnp.abs(p["base"] - p["meta"]) ** 2 / 2

    def meta(p):
        return jnp.abs(p["base"] - 4 * turn) ** 2 / 2

    tx = T.sama(optax.sgd(0.5), optax.sgd(1.0), every=1, alpha=0.005)
    params = {"base": jnp.array(4 * turn, dtype), "meta": jnp.array(2 * turn, dtype)}
    found = sama_updates(tx, params, base, meta)["meta"]
    assert found.dtype == dtype
    np.testing.assert_allclose(complex(found), 0.5 * turn, rtol=1e-2)


@pytest.mark.parametrize(
    ("weights", "rho"),
    [(jnp.ones(10_000, jnp.bfloat16), 0.05), (jnp.ones(10_000, jnp.float16), 0.05), (3 + 4j, 0.5)],
    ids=["bfloat16", "float16", "complex"],
)
def test_sams_perturbation_has_the_length_rho(weights, rho):
    tx, weights, seen = T.sam(optax.sgd(1.0), rho), jnp.asarray(weights), []
    updates, _ = tx.update(
        weights, tx.init(weights), weights, grad_fn=lambda w: seen.append(w) or w
    )
    assert np.linalg.norm(np.complex128(seen[0]) - np.complex128(weights)) == pytest.approx(
        rho, rel=1e-3
    )
    assert updates.dtype == weights.dtype


@pytest.mark.parametrize("name", [name for name in TRANSFORMS if name != "adafactor"])
def test_a_complex_weight_moves_as_its_two_parts_would(name):
    def as_complex(w):
        return w["body"] + 1j * w["head"]

    losses = [lambda z, f=f: f({"body": z.real, "head": z.imag}) for f in (loss, replayed_loss)]
    past = T.EwcState(PAST.fisher["head"], as_complex(PAST.anchor))
    found = updates_of(TRANSFORMS[name](past), as_complex(WEIGHTS), *losses)
    expected = as_complex(updates_of(TRANSFORMS[name](PAST), WEIGHTS))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("shape", [(3,), (128, 130)])
def test_adafactor_on_complex_weights_is_optaxs(shape):
    w, g = np.complex64(np.random.default_rng(0).normal(size=(2, *shape, 2)) @ [1, 1j])
    ours, theirs = (
        jax.jit(tx.update)(g, tx.init(w), w)[0] for tx in (T.adafactor(0.1), optax.adafactor(0.1))
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (T.nudged_sgd, {"gamma": 0.1, "directions": 1}),
        (T.nudged_sgd, {}),
        (T.adafactor, {"learning_rate": 0.1}),
        (T.ewc_penalty, {"strength": 2.0, "consolidated": PAST}),
        (T.replay_mixing, {"weight": 0.5}),
    ],
)
def test_injected_hyperparameters_change_nothing(make, settings):
    static = ["directions"] if make is T.nudged_sgd else []
    found = updates_of(optax.inject_hyperparams(make, static)(**settings), WEIGHTS)
    expected = updates_of(make(**settings), WEIGHTS)
    np.testing.assert_allclose(jax.tree.leaves(found), jax.tree.leaves(expected), atol=1e-5)


@pytest.mark.parametrize(
    ("static", "settings"), [([], {}), (["directions"], {"directions": 1, "iterations": 3})]
)
def test_a_traced_size_is_refused(static, settings):
    with pytest.raises(ValueError, match=r"static_args=\('directions', 'iterations'\)"):
        updates_of(optax.inject_hyperparams(T.nudged_sgd, static)(**settings), WEIGHTS)


def test_injected_directions_are_fixed_by_an_init_outside_jit():
    tx, w = optax.inject_hyperparams(T.nudged_sgd)(gamma=0.1, directions=1), jnp.ones(2)
    update = jax.jit(lambda state: tx.update(w, state, w, grad_fn=lambda w: w * jnp.array([2, 1])))
    np.testing.assert_allclose(update(tx.init(w))[0], [0.1, 1], atol=1e-5)


class Model(nnx.Module):
    def __init__(self, **weights):
        for name, value in weights.items():
            setattr(self, name, nnx.Param(value))


@pytest.mark.parametrize("form", [lambda x: x, nnx.as_pure, nnx.to_pure_dict])
@pytest.mark.parametrize("inside", [True, False], ids=["in the state", "given"])
def test_ewc_under_nnxs_optimizer(form, inside):
    model = Model(w=jnp.ones(()))
    params = fisher = form(nnx.state(model))
    past = None if inside else T.ewc_consolidate(None, params, fisher)
    tx = optax.chain(T.ewc_penalty(1.0, past), optax.sgd(0.1))
    optimizer = nnx.Optimizer(model, tx, wrt=nnx.Param)
    if inside:
        optimizer.opt_state = T.ewc_consolidate_in(optimizer.opt_state, params, fisher)
    model.w[...] = 2.0
    step = nnx.jit(lambda model, optimizer, grads: optimizer.update(model, grads))
    step(model, optimizer, optax.tree.zeros_like(nnx.state(model)))
    assert model.w[...] == pytest.approx(1.8)


@every_transform
def test_nnxs_optimizer_takes_the_same_steps(make):
    model = Model(**WEIGHTS)
    graph, optimizer = nnx.graphdef(model), nnx.Optimizer(model, make(PAST), wrt=nnx.Param)

    def gradient(of):
        of_model = nnx.grad(lambda model: of({k: getattr(model, k)[...] for k in WEIGHTS}))
        return lambda params: of_model(nnx.merge(graph, params))

    leaves = jax.tree.leaves
    extra = {"grad_fn": gradient(loss), "replay_grad_fn": gradient(replayed_loss)}
    optimizer.update(model, extra["grad_fn"](nnx.state(model)), **extra)
    expected = optax.apply_updates(WEIGHTS, updates_of(make(PAST), WEIGHTS))
    np.testing.assert_allclose(leaves(nnx.state(model)), leaves(expected), rtol=1e-5)


def test_a_group_under_nnxs_optimizer():
    def grad_fn(params):
        return jax.grad(lambda p: loss(nnx.to_pure_dict(p)))(params)

    def is_head(params):
        return jax.tree.map_with_path(lambda path, _: path[0].key == "head", params)

    model, tx = Model(**WEIGHTS), T.sam(optax.sgd(0.1), 0.5)
    optimizer = nnx.Optimizer(model, optax.masked(tx, is_head), wrt=nnx.Param)
    params = nnx.state(model)
    optimizer.update(model, grad_fn(params), grad_fn=grad_fn, all_params=params)
    step = updates_of(on_the_head(tx), WEIGHTS, all_params=WEIGHTS)["head"]
    np.testing.assert_allclose(model.head[...], WEIGHTS["head"] + step, rtol=1e-5)

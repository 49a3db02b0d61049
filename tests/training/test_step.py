"""The engine's steps against gradient descent written in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from lljax.errors import UserError
from lljax.training import Budget, Callback, Problem, Run, Sums
from lljax.training.logs import read_rows
from lljax.training.objective import Loss, Objective
from lljax.transforms import replay_mixing


def train(folder, fit, budget, **settings):
    with Run(folder, **settings) as run:
        return run.fit("A", "train", fit.replace(budget=budget)).load()


def gradient(w, batch):
    x, y, weights = (array.astype(float) for array in batch)
    return 2 * x.T @ (weights * (x @ w + 1 - y)) / weights.sum()


def only_w(path):
    return path == "w"


@pytest.mark.parametrize(("microbatches", "log_every"), [(1, 10), (4, 3)])
def test_schedule_accumulation_and_frozen_parameters(
    tmp_path, make_fit, rows, microbatches, log_every
):
    fit = make_fit(optimizer=optax.sgd(0.1), microbatches=microbatches, trainable=only_w)
    params = train(tmp_path, fit, Budget(12, warmup=1 / 3, decay=True), log_every=log_every)
    w = np.zeros(3)
    for step, factor in enumerate([1 / 4, 2 / 4, 3 / 4, 1, *(np.arange(8, 0, -1) / 8)]):
        w -= 0.1 * factor * gradient(w, rows().at(step))
    np.testing.assert_allclose(params["w"], w, rtol=1e-5)
    assert params["b"] == 1


def test_sam_sees_the_replayed_batch_in_both_passes(tmp_path, make_fit, rows):
    fit = make_fit(optimizer=optax.sgd(0.1), sam_rho=0.3, trainable=only_w)
    fit = fit.add_batches("replay", rows(seed=1)).add_transform("replay", replay_mixing(0.25))
    w = np.zeros(3)
    for step in range(5):

        def mixed(at, step=step):
            return gradient(at, rows().at(step)) + 0.25 * gradient(at, rows(1).at(step))

        w -= 0.1 * mixed(w + 0.3 * mixed(w) / np.linalg.norm(mixed(w)))
    np.testing.assert_allclose(train(tmp_path, fit, Budget(5))["w"], w, rtol=1e-5)


def pull(problem, params, batch, towards):
    return batch[2] * ((params["w"] - towards) ** 2).sum()


def test_each_term_is_trained_on_and_logged_in_every_step_of_a_short_fit(tmp_path, make_fit, rows):
    fit = make_fit(optimizer=optax.sgd(0.1), trainable=only_w, microbatches=2)
    fit = fit.add_loss("pull", pull, towards=lambda: np.float32([1, 2, 3]))
    fit = fit.add_batches("replay", rows(seed=1))
    with pytest.raises(UserError, match="No transform calls replay_grad_fn"):
        train(tmp_path / "unused", fit, Budget(12))
    fit = fit.add_transform("replay", replay_mixing(0.0))
    found, w = train(tmp_path, fit, Budget(12)), np.zeros(3)
    logged = read_rows(tmp_path)
    assert [row["step"] for row in logged] == [*range(1, 13)]
    for step, row in enumerate(logged):
        errors = [
            np.average((x @ w + 1 - y) ** 2, weights=weights)
            for x, y, weights in (rows().at(step), rows(1).at(step))
        ]
        drift = ((w - [1, 2, 3]) ** 2).sum()
        expected = {"loss": errors[0] + drift, "loss/error": errors[0], "loss/pull": drift}
        losses = {name: value for name, value in row.items() if name.startswith("loss")}
        assert losses == pytest.approx(expected | {"loss/replay/error": errors[1]}, rel=1e-4)
        w -= 0.1 * (gradient(w, rows().at(step)) + 2 * (w - [1, 2, 3]))
    np.testing.assert_allclose(found["w"], w, rtol=1e-5)


@pytest.mark.parametrize("axis", [None, 1])
def test_padding_adds_nothing_to_a_term_whether_it_is_summed_or_not(axis):
    class Empty(Problem):
        def loss(self, params, batch):
            return Sums({}, 2)

    term = Loss(lambda problem, params, batch: batch["x"].sum(axis), "main", "term")
    batch = {"x": np.float32([[1, 2], [3, 4], [50, 60]]), "weights": np.float32([1, 1, 0])}
    assert Objective(Empty(), {"own": term})("main", {}, {}, batch).total == 10


def distance(params, towards):
    return ((params["w"] - towards) ** 2).sum()


@pytest.mark.parametrize(("size", "microbatches", "rho"), [(8, 1, 0), (16, 4, 0), (8, 2, 0.3)])
def test_a_penalty_counts_once(tmp_path, make_fit, rows, size, microbatches, rho):
    batches, towards = rows(batch_size=size), np.float32([1, 2, 3])
    fit = make_fit(3, batches, optimizer=optax.sgd(0.1), trainable=only_w, sam_rho=rho)
    fit = fit.replace(microbatches=microbatches).add_penalty("one", lambda params: 1.0)
    found = train(tmp_path, fit.add_penalty("distance", distance, towards=towards), Budget(3))
    w = np.zeros(3)
    for step, row in enumerate(read_rows(tmp_path)):

        def whole(at, step=step):
            return gradient(at, batches.at(step)) + 2 * (at - towards)

        assert row["loss/one"] == pytest.approx(1.0)
        assert row["loss/distance"] == pytest.approx(((w - towards) ** 2).sum(), rel=1e-5)
        w -= 0.1 * whole(w + rho * whole(w) / np.linalg.norm(whole(w)))
    np.testing.assert_allclose(found["w"], w, rtol=1e-5)


def squares(params, batch):
    return (batch[0] @ params["w"]) ** 2


@pytest.mark.parametrize(
    ("term", "advice"),
    [
        (lambda _, params, batch: 1.0, "add_penalty"),
        (lambda _, params, batch: jnp.ones(()), "add_penalty"),
        (lambda _, params, batch: distance(params, 0), "add_penalty"),
        (lambda _, params, batch: params["w"] ** 2, "add_penalty"),
        (lambda _, params, batch: (params["w"] ** 2).mean(), "add_penalty"),
        (jax.jit(lambda _, params, batch: distance(params, 0), static_argnums=0), "add_penalty"),
        (
            lambda _, params, batch: squares(params, batch).sum() + distance(params, 0),
            "add_penalty",
        ),
        (lambda _, params, batch: 0.5 * squares(params, batch).mean(), "loss of each example"),
        (lambda _, params, batch: squares(params, batch).sum() / len(batch[0]), "of each example"),
        (lambda _, params, batch: jax.jit(jnp.mean)(squares(params, batch)), "of each example"),
        (lambda _, params, batch: ((batch[0] * params["w"]) ** 2).mean(0), "of each example"),
        (lambda _, params, batch: squares(params, batch) @ batch[2] / batch[2].sum(), "of each"),
        (lambda _, params, batch: jnp.full(8, distance(params, 0)), "add_penalty"),
        (lambda _, params, batch: 2 * (squares(params, batch).sum() + params["b"]), "add_penalty"),
    ],
)
def test_a_term_that_is_not_a_sum_over_examples_is_refused(tmp_path, make_fit, term, advice):
    with pytest.raises(UserError, match=advice):
        train(tmp_path, make_fit().add_loss("own", term), Budget(1))


@pytest.mark.parametrize(
    ("term", "total"),
    [
        (lambda _, params, batch: squares(params, batch).sum() / 8, 9),
        (lambda _, params, batch: sum(squares(params, batch).sum() for _ in "ab"), 144),
        (lambda _, params, batch: squares(params, batch) + (params["w"] ** 2).mean(), 80),
        (lambda _, params, batch: len(batch[0]) * distance(params, 0), 24),
        (lambda _, params, batch: 0.0, 0),
        (lambda _, params, batch: squares(params, batch).mean() * len(batch[0]), 72),
        (lambda _, params, batch: len(batch[0]) - squares(params, batch).sum(), -64),
        (lambda _, params, batch: ((batch[0] - 2 * batch[0].mean()) ** 2).sum(), 24),
        (lambda _, params, batch: jnp.full(len(batch[0]), distance(params, 0)).sum(), 24),
        (lambda _, params, batch: squares(params, batch).sum() + 0 * distance(params, 0), 72),
        (lambda _, params, batch: squares(params, batch) @ np.ones(8, "f4"), 72),
    ],
)
def test_sums_over_examples_are_accepted(make_fit, term, total):
    fit, ones = make_fit().add_loss("own", term), np.ones(8, "f4")
    params, batch = {"w": ones[:3], "b": 0}, (np.ones((8, 3), "f4"), ones, ones)
    objective = jax.jit(lambda *given: Objective(fit.problem, fit.losses)("main", {}, *given))
    assert objective(params, batch).terms["own"] == total


def test_a_callback_works_once_at_each_of_its_steps_though_the_fit_resumes(
    tmp_path, make_fit, rows
):
    def count(step, params, state):
        return {"calls": state["calls"] + (np.arange(7) == step)}

    callback = Callback({0, 2, 6}, count, lambda: {"calls": np.zeros(7, int)})
    with Run(tmp_path, checkpoint_seconds=0) as run:
        broken = make_fit(batches=rows(poisoned_step=3)).add_callback("seen", callback, keep=True)
        with pytest.raises(UserError, match="of step 2, is kept"):
            run.fit("A", "train", broken)
        model = run.fit("A", "train", make_fit().add_callback("seen", callback, keep=True))
    assert model.kept("seen")["calls"].tolist() == [1, 0, 1, 0, 0, 0, 1]


def test_a_batch_that_does_not_divide_is_refused(tmp_path, make_fit):
    with pytest.raises(UserError, match=r"batch of 8 does not divide .* multiple of 3"):
        train(tmp_path, make_fit(microbatches=3), Budget(1))

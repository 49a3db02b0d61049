"""SAM, EWC and replay in a plain Flax loop, on scikit-learn's digits, five classes at a time."""

import jax
import numpy as np
import optax
from flax import nnx
from sklearn.datasets import load_digits

from lljax.transforms import ewc_consolidate_in, ewc_penalty, replay_mixing, sam

images, labels = load_digits(return_X_y=True)
images = np.float32(images / 16)
is_test = np.arange(len(labels)) % 5 == 0
rngs = nnx.Rngs(0)
model = nnx.Sequential(nnx.Linear(64, 64, rngs=rngs), nnx.relu, nnx.Linear(64, 10, rngs=rngs))
graph, first_params = nnx.split(model)


def loss(params, x, y):
    return optax.softmax_cross_entropy_with_integer_labels(nnx.merge(graph, params)(x), y).mean()


def grad_fn_on(batch):
    """Returns the function from parameters to gradients on `batch`, or None if there is none."""
    if batch is None:
        return None
    return lambda params: jax.grad(loss)(params, *batch)


def fisher(params, x, y):
    """Returns the diagonal Fisher information: the mean of the per-example squared gradients."""
    per_example = jax.vmap(jax.grad(loss), in_axes=(None, 0, 0))(params, x, y)
    return jax.tree.map(lambda g: (g**2).mean(axis=0), per_example)


def accuracy_after_both_tasks(tx, has_ewc):
    """Trains on the digits 0 to 4 and then 5 to 9, and returns the test accuracy on all ten."""

    @jax.jit
    def step(params, state, batch, memory):
        grad_fn = grad_fn_on(batch)
        updates, state = tx.update(
            grad_fn(params), state, params, grad_fn=grad_fn, replay_grad_fn=grad_fn_on(memory)
        )
        return optax.apply_updates(params, updates), state

    params, state = first_params, tx.init(first_params)
    memory = None  # There is nothing to replay during the first task.
    generator = np.random.default_rng(0)
    for task in range(2):
        rows = np.flatnonzero((labels // 5 == task) & ~is_test)
        for batch in generator.choice(rows, (300, 32)):  # 300 batches of 32 examples.
            params, state = step(params, state, (images[batch], labels[batch]), memory)
        kept = generator.choice(rows, 50, replace=False)
        memory = images[kept], labels[kept]
        if has_ewc:
            state = ewc_consolidate_in(state, params, fisher(params, images[rows], labels[rows]))
    predictions = nnx.merge(graph, params)(images[is_test]).argmax(axis=1)
    return 100 * np.mean(predictions == labels[is_test])


sgd = optax.with_extra_args_support(optax.sgd(0.1))
lifelong = sam(sgd, rho=0.05, objective=optax.chain(replay_mixing(), ewc_penalty(1.0)))
print(f"SGD: {accuracy_after_both_tasks(sgd, has_ewc=False):.1f}")
print(f"With SAM, EWC and replay: {accuracy_after_both_tasks(lifelong, has_ewc=True):.1f}")

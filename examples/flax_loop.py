"""SAM, EWC and replay in a plain Flax loop, on scikit-learn's digits, five classes at a time."""

import jax
import numpy as np
import optax
from flax import nnx
from sklearn.datasets import load_digits

from lljax.transforms import ewc_consolidate_in, ewc_penalty, replay_mixing, sam

images, labels = load_digits(return_X_y=True)
images, is_test = np.float32(images / 16), np.arange(len(labels)) % 5 == 0
rngs = nnx.Rngs(0)
model = nnx.Sequential(nnx.Linear(64, 64, rngs=rngs), nnx.relu, nnx.Linear(64, 10, rngs=rngs))
graph, first_params = nnx.split(model)


def loss(params, x, y):
    return optax.softmax_cross_entropy_with_integer_labels(nnx.merge(graph, params)(x), y).mean()


def accuracy_after_both_tasks(tx, consolidates):
    @jax.jit
    def step(params, state, batch, replayed):
        def grad_fn(examples):
            return examples and (lambda params: jax.grad(loss)(params, *examples))

        extra = {"grad_fn": grad_fn(batch), "replay_grad_fn": grad_fn(replayed)}
        updates, state = tx.update(grad_fn(batch)(params), state, params, **extra)
        return optax.apply_updates(params, updates), state

    params, state, memory = first_params, tx.init(first_params), None
    generator = np.random.default_rng(0)
    for task in range(2):
        rows = np.flatnonzero((labels // 5 == task) & ~is_test)
        for batch in generator.choice(rows, (300, 32)):
            params, state = step(params, state, (images[batch], labels[batch]), memory)
        kept = generator.choice(rows, 50, replace=False)
        memory = images[kept], labels[kept]
        if consolidates:
            each = jax.vmap(jax.grad(loss), (None, 0, 0))(params, images[rows], labels[rows])
            state = ewc_consolidate_in(state, params, jax.tree.map(lambda g: (g**2).mean(0), each))
    return 100 * np.mean(nnx.merge(graph, params)(images[is_test]).argmax(1) == labels[is_test])


sgd = optax.with_extra_args_support(optax.sgd(0.1))
lifelong = sam(sgd, rho=0.05, objective=optax.chain(replay_mixing(), ewc_penalty(1.0)))
print(f"SGD: {accuracy_after_both_tasks(sgd, False):.1f}")
print(f"With SAM, EWC and replay: {accuracy_after_both_tasks(lifelong, True):.1f}")

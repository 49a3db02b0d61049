"""Local adaptation: a few steps on examples from memory, just before a prediction (Eq. 2.21)."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lljax.errors import require_choice, require_not_negative, require_positive
from lljax.memory import Rows
from lljax.models import trees
from lljax.models.trees import Params
from lljax.problems.classify import Classify
from lljax.training import cpu, hosts
from lljax.training.runtime import Runtime


@dataclass(frozen=True)
class LocalAdaptation:
    """Lowers the mean loss on examples from memory, plus `pull` ‖w̃ - w‖², without dropout.

    Attributes:
        coarse: Whether one adaptation, on a new random batch in each step, serves all examples.
            Otherwise each has its own, on its nearest neighbours.
        steps: The number of steps in each adaptation.
        neighbours: k, the number of examples in a step.
        learning_rate: The optimizer's rate in those steps.
        pull: The strength with which the adapted weights w̃ are held near the model's.
        optimizer: "adam" or "sgd".
        head_only: Whether the body stays as it is.
        weighted: Whether a neighbour counts by the inverse of its squared distance (Eq. 2.17).
    """

    coarse: bool = False
    steps: int = 30
    neighbours: int = 32
    learning_rate: float = 5e-5
    pull: float = 1e-3
    optimizer: str = "adam"
    head_only: bool = False
    weighted: bool = False

    def __post_init__(self) -> None:
        require_positive(self, "steps", "neighbours", "learning_rate")
        require_choice(self, "optimizer", "adam", "sgd")
        require_not_negative(self, "pull")

    def adapt(self, runtime: Runtime, params: Params, batches: Rows) -> Params:
        """Returns parameters adapted to `batches` [1 or steps, k, ...]. `params` are unchanged."""
        partitioner = runtime.partitioner
        spare = -batches["weights"].shape[1] % partitioner.shards
        rows = {key: batches[key] for key in ("inputs", "labels", "weights")}
        if runtime.problem.has("classes"):
            arrived = np.arange(runtime.problem.outputs) < runtime.format.arrived
            rows["class_mask"] = np.broadcast_to(arrived, (*rows["weights"].shape, len(arrived)))
        rows = {
            k: np.pad(x, [(0, 0), (0, spare), *[(0, 0)] * (x.ndim - 2)]) for k, x in rows.items()
        }
        rows["inputs"], tokens = _renumbered(runtime.problem, rows["inputs"])
        placed = jax.tree.map(lambda x: hosts.put(x, partitioner.sharding(None, "data")), rows)
        return self.jit(runtime.problem, partitioner.mesh)(params, placed, tokens)

    def jit(self, problem: Classify, mesh: jax.sharding.Mesh) -> Any:
        return _jit(self, problem, mesh)

    def _unused(self, study: Any) -> Iterator[tuple[Any, str, str]]:
        if self.coarse:
            yield self, "weighted", "coarse adaptation draws random examples, and not neighbours"

    def _steps(self, problem: Classify, params: Params, rows: Any, tokens: jax.Array) -> Params:
        """Only the embeddings of `tokens` can move, so the steps work on a table of those alone."""
        table = params["body"]["token_embedder"]["embedding"]
        short = _with_table(params, table.at[tokens].get(mode="fill", fill_value=0))
        start, frozen = trees.split(short, lambda p: p.startswith("head/") or not self.head_only)
        optimizer = getattr(optax, self.optimizer)(self.learning_rate)

        def loss(moving: Params, batch: Any) -> jax.Array:
            sums = problem.loss(trees.merge(frozen, moving), batch)
            drift = optax.tree.norm(optax.tree.sub(moving, start), squared=True)
            return sums.total / jnp.maximum(sums.count, 1) + self.pull * drift

        def step(index: jax.Array, carry: Any) -> Any:
            moving, state = carry
            grads = jax.grad(loss)(moving, jax.tree.map(lambda x: x[index % len(x)], rows))
            updates, state = optimizer.update(grads, state)
            return optax.apply_updates(moving, updates), state

        moved = jax.lax.fori_loop(0, self.steps, step, (start, optimizer.init(start)))[0]
        short = trees.merge(frozen, moved)
        rewritten = table.at[tokens].set(short["body"]["token_embedder"]["embedding"], mode="drop")
        return _with_table(short, rewritten)


@functools.lru_cache(maxsize=4)
def _jit(settings: LocalAdaptation, problem: Classify, mesh: Any) -> Callable[..., Params]:
    steps = functools.partial(settings._steps, problem)
    return jax.jit(steps, compiler_options=cpu.compiler_options(mesh))


def table_size(problem: Classify, tokens: int) -> int:
    """Returns the size of the embedding table for inputs of that many tokens."""
    return min(_reserved(problem) + tokens, problem.body.config.vocab_size)


def _reserved(problem: Classify) -> int:
    """The first tokens keep their numbers, since the problem knows some by number."""
    return max(problem.body.config.pad, problem.body.separator) + 1


def _renumbered(problem: Classify, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns `inputs` as places in a list of their tokens, and that list, padded to its size."""
    tokens = np.union1d(np.arange(_reserved(problem)), inputs).astype(np.int32)
    spare = table_size(problem, inputs.size) - len(tokens)
    padded = np.pad(tokens, (0, spare), constant_values=problem.body.config.vocab_size)
    return tokens.searchsorted(inputs).astype(np.int32), padded


def _with_table(params: Params, table: jax.Array) -> Params:
    return trees.merge(params, {"body": {"token_embedder": {"embedding": table}}})

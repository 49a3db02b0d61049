"""The train step: one pure function for every method and every layout of devices."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from lljax.errors import UserError
from lljax.models import trees
from lljax.models.trees import BATCH_AXIS, Params
from lljax.training.objective import REPLAYED, Objective
from lljax.training.problem import Sums


class TrainState(NamedTuple):
    params: Params  # The trainable ones.
    optimizer: optax.OptState
    statistics: Params | None = None


class Constants(NamedTuple):
    frozen: Params
    extras: Params


@dataclass(frozen=True, eq=False)
class TrainStep:
    """Maps (state, constants, batches, rate factor) to the next state and the losses before it.

    Batches are arrays [microbatches, shards, ...], by name. The optimizer's transforms are offered
    `grad_fn` and each other batch's `NAME_grad_fn`, which give that whole batch's gradient at any
    parameters. The schedule comes in as a factor, so that fits of any length share one compiled
    step. Running statistics move once, by all that is trained on, at the unperturbed parameters.

    Attributes:
        objective: The loss on each batch.
        optimizer: The fit's transforms and its optimizer, within SAM.
        held_out: The batches that are not logged, and move no running statistics.
        replay_weight: The weight of the batch "replay", if it may be joined to the main one, or 0.
        all_reduce: Adds over the shards, where each runs the step under the name `BATCH_AXIS`.
        per_shard: Whether the optimizer is given each shard's own gradients, and averages them
            itself. They are weighted so that their plain mean is the whole batch's gradient.
    """

    objective: Objective
    optimizer: optax.GradientTransformationExtraArgs
    held_out: tuple[str, ...] = ()
    all_reduce: Callable[[Any], Any] | None = None
    per_shard: bool = False
    replay_weight: float = 0.0

    def __call__(
        self,
        state: TrainState,
        constants: Constants,
        batches: Mapping[str, Any],
        rate_factor: jax.Array,
    ) -> tuple[TrainState, dict[str, jax.Array]]:
        if self.per_shard and not self.all_reduce:
            return self._on_each_shard(state, constants, batches, rate_factor)
        frozen = trees.merge(constants.frozen, state.statistics or {})
        is_joined = self._can_join(trees.merge(frozen, state.params), batches)
        if is_joined:  # With no `replay_grad_fn`, the transform passes the joint gradient on.
            others = {name: batch for name, batch in batches.items() if name != "replay"}
            batches = others | {"main": (batches["main"], batches["replay"])}

        def means(name: str, params: Params) -> tuple[Sums, Params]:
            loss: Callable[[Params, Any], Any]
            if is_joined and name == "main":
                weight = self.replay_weight * self._ratio_of_tokens(*batches[name])
                loss = functools.partial(self.objective.joined, weight)
            else:
                ratio = self._tokens_per_example(batches[name])
                loss = functools.partial(
                    self.objective, name, constants.extras, tokens_per_example=ratio
                )
            return self._means(lambda p, b: loss(trees.merge(frozen, p), b), params, batches[name])

        # Each batch's loss and gradient at the unperturbed parameters.
        here = {name: means(name, state.params) for name in batches if name not in self.held_out}
        unused = set(batches) - {"main"}

        def grad_fn(name: str, params: Params) -> Params:
            unused.discard(name)
            _, grads = (
                here[name] if params is state.params and name in here else means(name, params)
            )
            return grads

        offered = {f"{name}_grad_fn": functools.partial(grad_fn, name) for name in batches}
        offered["grad_fn"] = offered.pop("main_grad_fn")
        main, grads = here["main"]
        updates, optimizer_state = self.optimizer.update(
            grads,
            state.optimizer,
            state.params,
            value=main.total,
            all_params=state.params,
            **offered,
        )
        for name in unused:
            raise UserError(
                f"No transform calls {name}_grad_fn, so the batch {name!r} would train nothing. "
                "Add one. lljax.transforms.replay_mixing() and agem() use the batch named 'replay'."
            )
        params = optax.apply_updates(state.params, optax.tree.scale(rate_factor, updates))
        sums = {name: each for name, (each, _) in here.items()}
        moved = _moved(state.statistics, [*sums.values()])
        return TrainState(params, optimizer_state, moved), self._logged(sums, is_joined)

    def _can_join(self, params: Params, batches: Mapping[str, Any]) -> bool:
        """Returns whether the main and the replayed batch can go through the model together."""
        if not self.replay_weight or "replay" not in batches:
            return False
        pair = jax.tree.map(lambda x: x[0, 0], (batches["main"], batches["replay"]))
        joined = functools.partial(self.objective.joined, self.replay_weight)
        return jax.eval_shape(joined, params, pair) is not None

    def _tokens_per_example(self, parts: Any) -> Any:
        """Returns the mean over the whole batch, if the problem's loss is a mean over tokens."""
        if not (counts := self._tokens_and_examples(parts)):
            return 1
        return counts[0] / jnp.maximum(counts[1], 1)

    def _ratio_of_tokens(self, new: Any, replayed: Any) -> Any:
        """Returns the factor by which a replayed batch's sums can share the new one's count."""
        ours, theirs = self._tokens_and_examples(new), self._tokens_and_examples(replayed)
        return ours[0] / jnp.where(theirs[0] > 0, theirs[0], 1) if ours and theirs else 1

    def _tokens_and_examples(self, parts: Any) -> tuple[jax.Array, jax.Array] | None:
        weights = jax.vmap(jax.vmap(self.objective.problem.token_weights))(parts)
        if weights is None:
            return None
        counts = weights.sum(), jnp.float32(weights.any(-1).sum())
        return self.all_reduce(counts) if self.all_reduce else counts

    def _logged(self, sums: Mapping[str, Sums], is_joined: bool) -> dict[str, jax.Array]:
        """Returns the main batch's loss, and each batch's terms as `loss/BATCH/TERM`."""
        terms = {name: dict(each.terms) for name, each in sums.items()}
        if is_joined:
            replayed = [key for key in terms["main"] if key.startswith(REPLAYED)]
            terms["replay"] = {
                key.removeprefix(REPLAYED): terms["main"].pop(key) / self.replay_weight
                for key in replayed
            }
        logged = {"loss": functools.reduce(jnp.add, terms["main"].values())}
        for name, own in terms.items():
            prefix = "loss/" if name == "main" else f"loss/{name}/"
            logged |= {prefix + term: value for term, value in own.items()}
        return logged

    def _on_each_shard(
        self, state: TrainState, constants: Constants, batches: Any, rate_factor: jax.Array
    ) -> tuple[TrainState, dict[str, jax.Array]]:
        """Runs the step as `pmap` would, and leaves it to XLA to give each device its shard."""
        step = replace(self, all_reduce=functools.partial(jax.lax.psum, axis_name=BATCH_AXIS))

        def on_shard(own: Any) -> Any:
            return step(state, constants, jax.tree.map(lambda x: x[:, None], own), rate_factor)

        out_axes = TrainState._make([None, None, 0]), None  # Only statistics may differ by shard.
        after, losses = jax.vmap(on_shard, 1, out_axes, BATCH_AXIS)(batches)
        return after._replace(statistics=_first(after.statistics)), losses

    def _means(
        self, loss: Callable[[Params, Any], Any], params: Params, parts: Any
    ) -> tuple[Sums, Params]:
        """Returns the whole batch's mean of each term, and the gradient of their total."""

        def summed(params: Params, shards: Any) -> tuple[jax.Array, Sums]:
            if _count(shards) == 1 and self.all_reduce:  # pmap has named the axis.
                sums = loss(params, _first(shards))
                return sums.total, sums
            if _count(shards) == 1:  # XLA fuses better where nothing varies along it.
                part = _first(shards)
                each = jax.vmap(lambda: loss(params, part), axis_name=BATCH_AXIS, axis_size=1)()
            else:
                each = jax.vmap(loss, (None, 0), axis_name=BATCH_AXIS)(params, shards)
            terms, count = jax.tree.map(jnp.sum, each[:2])
            sums = Sums(terms, count, _first(each.statistics))
            return sums.total, sums

        of = functools.partial(jax.grad(summed, has_aux=True), params)
        if _count(parts) == 1:
            grads, sums = of(_first(parts))
        else:
            zeros = optax.tree.zeros_like(jax.eval_shape(of, _first(parts)))
            (grads, sums), _ = jax.lax.scan(
                lambda t, s: (optax.tree.add(t, of(s)), None), zeros, parts
            )
        terms, count = sums.terms, sums.count
        if self.all_reduce and self.per_shard:
            terms, count = self.all_reduce((terms, count))
            grads = optax.tree.scale(jax.lax.axis_size(BATCH_AXIS), grads)
        elif self.all_reduce:
            terms, count, grads = self.all_reduce((terms, count, grads))
        terms, grads = optax.tree.scale(1 / jnp.where(count > 0, count, 1), (terms, grads))
        return Sums(terms, count, sums.statistics), grads


def train_steps(
    step: TrainStep,
    state: TrainState,
    constants: Constants,
    batches: Mapping[str, Any],
    rate_factors: jax.Array,
    count: jax.Array,
) -> tuple[TrainState, dict[str, jax.Array]]:
    """Takes the first `count` of a stack of steps in one program. Returns the losses of each.

    This spares a round trip to the host for each step and, on a CPU, the fresh allocation of all
    working memory. Results do not depend on how steps are grouped.
    """
    traced = jax.jit(step, inline=True)  # So that it is traced once, for its losses' names too.

    def at(index: Any, state: TrainState) -> Any:
        batch = jax.tree.map(lambda x: x[index], batches)
        return traced(state, constants, batch, rate_factors[index])

    def body(index: jax.Array, carry: Any) -> Any:
        state, now = at(index, carry[0])
        return state, jax.tree.map(lambda all_, one: all_.at[index].set(one), carry[1], now)

    losses = dict.fromkeys(jax.eval_shape(at, 0, state)[1], jnp.zeros_like(rate_factors))
    return jax.lax.fori_loop(0, count, body, (state, losses))


def _moved(statistics: Params | None, batches: list[Sums]) -> Params | None:
    if not statistics:
        return None
    counts = jnp.array([sums.count for sums in batches])
    each = [trees.like(statistics, sums.statistics or statistics) for sums in batches]
    shares = counts / counts.sum()
    return jax.tree.map(
        lambda *moved: sum(s * x for s, x in zip(shares, moved, strict=True)), *each
    )


def _count(tree: Any) -> int:
    return len(jax.tree.leaves(tree)[0])


def _first(tree: Any) -> Any:
    return jax.tree.map(lambda x: x[0], tree)

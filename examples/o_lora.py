"""O-LoRA (Wang et al. 2023): a new adapter for each task, kept orthogonal to the earlier ones."""

from dataclasses import dataclass
from functools import partial

import gin
import jax.numpy as jnp
from flax import traverse_util

from lljax import Method


@gin.register
@dataclass(frozen=True)
class OLora(Method):
    """The earlier adapters are frozen, side by side, and the new one is appended to them."""

    strength: float = 0.5
    needs = ("chat",)

    def configure(self, stage, fit, state):
        if not stage.index:
            return fit

        def new_adapters(params):
            return stage.study.lora.init(params["body"], stage.seed_for("adapters"))

        fit = fit.add_params("new", new_adapters).replace(view=joined, trainable=is_new)
        return fit.add_penalty("overlap", partial(self.overlap, stage.study.lora.rank))

    def overlap(self, rank, params):
        """Returns how far the new adapters read the directions that the earlier ones read."""
        flat = traverse_util.flatten_dict(params["lora"])
        downs = (matrix for path, matrix in flat.items() if path[-1] == "down")
        return self.strength * sum(((a[:, :-rank].T @ a[:, -rank:]) ** 2).sum() for a in downs)


def is_new(path):
    return path.startswith("new/")


def joined(params):
    """Returns the model with one wider adapter, whose last columns are the new one's."""
    new = traverse_util.flatten_dict(params["new"])

    def side_by_side(path, old):
        return jnp.concatenate([old, new[path]], axis=1 if path[-1] == "down" else 0)

    return {
        "body": params["body"],
        "lora": traverse_util.path_aware_map(side_by_side, params["lora"]),
    }

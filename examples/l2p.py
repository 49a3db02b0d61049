"""Learning to Prompt (Wang et al. 2022): a frozen ViT that picks its prompts from a pool."""

from dataclasses import dataclass

import gin
import jax
import jax.numpy as jnp
import numpy as np

from lljax import Method
from lljax.problems import Encoded


@gin.register
@dataclass(frozen=True)
class L2p(Method):
    """Each image takes the `top` prompts whose keys are nearest to it. No example is kept."""

    pool: int = 10
    length: int = 5
    top: int = 5
    pull: float = 0.1
    needs = ("prompts", "classes")

    def configure(self, stage, fit, state):
        def first_pool():
            draw, width = np.random.default_rng(stage.study.seed).uniform, stage.problem.body.width
            shapes = {"keys": (self.pool, width), "prompts": (self.pool, self.length, width)}
            return {name: np.float32(draw(-1, 1, shape)) for name, shape in shapes.items()}

        fit = fit.add_params("pool", lambda params: params.get("pool") or first_pool())
        fit = fit.replace(problem=fit.problem.with_encoder(self), trainable=is_outside_the_body)
        own = np.isin(np.arange(stage.problem.outputs), stage.data.outputs)
        fit = fit.wrap_loss("own_classes", self.among_own_classes, own=own)
        return fit.add_loss("keys", self.key_distance)

    def predictor(self, stage, predictor, state):
        return Encoded(stage.model, self)

    def nearest(self, body, params, images):
        """Returns the cosines and the numbers of the keys nearest to each image."""
        query, keys = body.states(params["body"], images)[:, 0], params["pool"]["keys"]
        return jax.lax.top_k(unit(query) @ unit(keys).T, self.top)

    def features(self, body, params, images, seeds):
        _, chosen = self.nearest(body, params, images)
        prompts = params["pool"]["prompts"][chosen].reshape(len(images), -1, body.width)
        return body.states(params["body"], images, seeds, prompts)[:, 1:].mean(1)

    def key_distance(self, problem, params, batch):
        cosines, _ = self.nearest(problem.body, params, batch["inputs"])
        return self.pull * (1 - cosines).sum(1)

    def among_own_classes(self, loss, params, batch, own):
        """A task is trained without the logits of other tasks' classes."""
        is_label = jax.nn.one_hot(batch["labels"], len(own), dtype=bool)
        return loss(params, batch | {"class_mask": batch["class_mask"] & (own | is_label)})


def is_outside_the_body(path):
    return not path.startswith("body/")


def unit(vectors):
    return vectors / jnp.linalg.norm(vectors, axis=-1, keepdims=True)

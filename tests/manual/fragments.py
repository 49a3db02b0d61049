"""For each page, the names that its fragments of Python take for granted."""

import importlib

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from lljax import Run, chain, from_nnx, transforms
from lljax.continual import ClassificationStudy, ExperienceReplay
from lljax.data.tasks import GeneratedTasks

from .given import images


def _gradients():
    params, grad_fn = jnp.ones(2), jax.grad(lambda w: jnp.sum(w**2))
    return {"params": params, "grads": grad_fn(params), "grad_fn": grad_fn, "optax": optax}


def _readme():
    net = nnx.Sequential(lambda x: x.reshape(len(x), -1), nnx.Linear(64, 8, rngs=nnx.Rngs(0)))
    names = {each.__name__: each for each in (Run, chain, from_nnx, ClassificationStudy)}
    names |= {"ExperienceReplay": ExperienceReplay, "Lwf": importlib.import_module("lwf").Lwf}
    return names | _gradients() | {"tasks": GeneratedTasks(), "net": net, "fisher": jnp.ones(2)}


def _transforms():
    def loss(params, meta_params):
        return jnp.sum(meta_params * params**2)

    names = _gradients() | {name: getattr(transforms, name) for name in transforms.__all__}
    names |= {
        "batches": (jnp.ones((3, 2, 2)), jnp.ones((3, 2))),
        "replay_grad_fn": names["grad_fn"],
    }
    names |= {"base_loss": loss, "meta_loss": loss, "meta_params": jnp.ones(2), "documents": 1}
    return names | {"optimizer": (sgd := optax.sgd(0.1)), "opt_state": sgd.init(jnp.ones(2))}


NAMES = {
    "README.md": _readme,
    "classification.md": lambda: {"yours": [(name, *images(2), *images(2)) for name in "ab"]},
    "own_model.md": lambda: {"images": np.zeros((2, 8, 8, 1), np.uint8)},
    "transforms.md": _transforms,
}

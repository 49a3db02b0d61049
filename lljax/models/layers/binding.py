"""Between an NNX module and the nested dict of its parameters."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

_Module = TypeVar("_Module", bound=nnx.Module)

# On a CPU, a tiny model's programs spend far longer in LLVM than they run.
QUICK_COMPILE: dict[str, Any] = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
}
if jax.__version_info__ < (0, 11):  # Later versions may refuse this option.
    QUICK_COMPILE["xla_cpu_use_fusion_emitters"] = False
_TINY = 1_000_000  # Parameters.


def parameter_shapes(kind: Callable[..., nnx.Module], config: Any) -> dict[str, Any]:
    """Returns the nested dict of parameters, with each one's shape and type in place of a value."""
    return nnx.to_pure_dict(_abstract(kind, config)[1])


@lru_cache(maxsize=32)  # Tracing a model's initialisation takes longer than tracing its use.
def _abstract(kind: Callable[..., nnx.Module], config: Any) -> tuple[Any, Any]:
    return nnx.split(nnx.eval_shape(lambda: kind(config, nnx.Rngs(0))))


def fresh_params(kind: Callable[..., nnx.Module], config: Any, seed: int = 0) -> dict[str, Any]:
    """Returns randomly initialised parameters, as NumPy arrays."""
    size = sum(x.size for x in jax.tree.leaves(parameter_shapes(kind, config)))
    initialize = _initializer(is_quick=size < _TINY and jax.default_backend() == "cpu")
    return jax.tree.map(np.asarray, initialize(kind, config, seed))


@lru_cache
def _initializer(is_quick: bool) -> Callable[..., dict[str, Any]]:
    options = QUICK_COMPILE if is_quick else None
    return jax.jit(_initialize, static_argnums=(0, 1), compiler_options=options)


def _initialize(kind: Callable[..., nnx.Module], config: Any, seed: int) -> dict[str, Any]:
    return nnx.to_pure_dict(nnx.state(kind(config, nnx.Rngs(jax.random.key(seed)))))


def bind(kind: Callable[..., _Module], config: Any, params: dict[str, Any]) -> _Module:
    """Returns the module that holds `params`. Parameters that go unused may be left out.

    Adapters under the key "lora", as `with_adapters` puts them there, are given to their layers.
    """
    params = dict(params)
    adapters = params.pop("lora", {})
    graph, shapes = _abstract(kind, config)
    state = jax.tree.map(lambda x: x, shapes)  # A copy, to be filled.
    nnx.replace_by_pure_dict(state, params)
    # Training assigns to the statistics, which would write into the caller's NumPy arrays.
    statistics, rest = nnx.split_state(state, nnx.BatchStat, ...)
    module = nnx.merge(graph, jax.tree.map(jnp.asarray, statistics), rest)
    _attach(module, adapters)
    return module


def _attach(module: nnx.Module, adapters: dict[str, Any]) -> None:
    for name, inner in adapters.items():
        if name == "kernel":
            module.adapter = nnx.data(inner)
        else:
            _attach(getattr(module, name), inner)

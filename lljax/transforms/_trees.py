"""Operations on parameter trees that work for any containers and any floating-point type."""

from typing import Any

import jax
import jax.numpy as jnp

_NNX_VALUE = jax.tree_util.GetAttrKey("value")  # The key under which an NNX variable has its array.


def restructure_like(template: Any, *trees: Any) -> Any:
    """Returns a tree with the structure of `template` and the leaves of `trees`.

    Each leaf comes from the last of `trees` that has one at the same path. Matching by path lets
    the trees differ in the leaves that `optax.masked` has hidden, and in whether their arrays are
    wrapped in NNX variables.
    """

    def name(path: jax.tree_util.KeyPath) -> str:
        keys = path[:-1] if path[-1:] == (_NNX_VALUE,) else path
        return repr([jax.tree_util.keystr((key,), simple=True) for key in keys])

    leaves = {name(path): leaf for tree in trees for path, leaf in jax.tree.leaves_with_path(tree)}

    def find(path: jax.tree_util.KeyPath, _: Any) -> Any:
        if name(path) not in leaves:
            raise ValueError(f"A tree that should match the parameters has no leaf {name(path)}.")
        return leaves[name(path)]

    return jax.tree.map_with_path(find, template)


def same_leaves(first: Any, second: Any) -> bool:
    """Returns whether two trees with as many leaves hold the very same array objects."""
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return all(a is b for a, b in pairs)


def upcast(tree: Any) -> Any:
    """Casts each leaf to float32 or wider, since a small step would round away in bfloat16."""
    return jax.tree.map(
        lambda x: jnp.asarray(x, jnp.promote_types(jnp.result_type(x), jnp.float32)), tree
    )


def cast_like(template: Any, tree: Any) -> Any:
    """Casts each leaf of `tree` to the type of that leaf of `template`, which may be a number."""
    return jax.tree.map(lambda like, x: jnp.asarray(x, jnp.result_type(like)), template, tree)


def abs_squared(array: jax.Array) -> jax.Array:
    """Returns each element's squared magnitude, in float32."""
    real = jnp.abs(array) if jnp.iscomplexobj(array) else array
    return jnp.square(real.astype(jnp.float32))

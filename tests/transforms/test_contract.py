"""What holds for every transform."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from lljax import transforms

TRANSFORMS = {
    "adafactor": transforms.adafactor(0.1),
    "agem": transforms.agem(),
    "ewc_penalty": transforms.ewc_penalty(2.0, transforms.EwcState(jnp.ones(2), jnp.zeros(2))),
    "nudged_sgd": transforms.nudged_sgd(0.5, directions=1),
    "replay_mixing": transforms.replay_mixing(jnp.float32(0.5)),
    "sam": transforms.sam(optax.sgd(0.1), objective=transforms.ewc_penalty(1.0)),
}
EXTRA = {"grad_fn": jnp.sin, "replay_grad_fn": jnp.cos}
every_transform = pytest.mark.parametrize("tx", TRANSFORMS.values(), ids=TRANSFORMS.keys())


@every_transform
def test_chains_under_jit_and_ignores_unknown_arguments(tx):
    w, chain = jnp.array([1.0, -2.0]), optax.chain(tx, optax.scale(2.0))
    alone, _ = tx.update(w, tx.init(w), w, **EXTRA)
    chained, _ = jax.jit(lambda w: chain.update(w, chain.init(w), w, unknown=1, **EXTRA))(w)
    np.testing.assert_allclose(chained, 2 * alone, rtol=1e-6)


@every_transform
@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_keeps_the_types_of_updates_and_state(tx, dtype):
    w = jnp.ones(2, dtype)
    state = tx.init(w)
    after = jax.eval_shape(lambda: tx.update(w, state, w, **EXTRA))
    assert after == jax.eval_shape(lambda: (w, state))


@every_transform
def test_asks_for_missing_parameters(tx):
    with pytest.raises(ValueError, match="needs the parameters"):
        tx.update(jnp.ones(2), tx.init(jnp.ones(2)), **EXTRA)


def test_pmap_and_a_mesh_agree_with_one_device(start_python):
    process = start_python(Path(__file__).with_name("across_devices.py"), devices=4)
    assert process.wait() == 0, process.output()
    found = json.loads(process.output().splitlines()[-1])
    assert not np.allclose(found["jit"], found["start"], atol=0.01)
    np.testing.assert_allclose([found["pmap"], found["mesh"]], [found["jit"]] * 2, atol=1e-5)

"""Takes two steps of each kind for accelerator.py, and saves how they changed the weights."""

import json
import sys
import traceback
from dataclasses import replace
from pathlib import Path

from lljax import process

process.set_up()

import jax  # noqa: E402
import numpy as np  # noqa: E402
import optax  # noqa: E402
from accelerator_fits import decoder_fit, dsi_fit, fit_on  # noqa: E402

from lljax import transforms  # noqa: E402
from lljax.models import T5Config, load_backbone, trees  # noqa: E402
from lljax.models.decoder import tiny_decoder  # noqa: E402
from lljax.problems.classify import Classify  # noqa: E402
from lljax.training import MeshPartitioner, RowBatches  # noqa: E402
from lljax.training.stepper import Stepper  # noqa: E402

# Adam turns a gradient near zero into a whole step, whose sign is then decided by rounding.
SGD = optax.sgd(0.01)


def dsi(dtype):
    # Adafactor factors only the statistics of matrices with 128 rows and columns or more.
    return dsi_fit(T5Config(128, 128, 2, 64, 128, 1, 1, dtype=dtype), docids=200, batch_size=16)


def decoder(dtype, has_adapters):
    config = replace(tiny_decoder(64), dtype=dtype, remat=not has_adapters)
    return decoder_fit(config, 4, 16, has_adapters).replace(optimizer=SGD)


def classifier(dtype, model, shape):
    generator = np.random.default_rng(0)
    backbone = load_backbone(model, shape, dtype=dtype, image_size=16, hidden_sizes=(32,))
    head = {"rows": generator.standard_normal((4, backbone.body.width), np.float32) / 4}
    params = {"body": backbone.params(), "head": head | {"bias": np.zeros(4, np.float32)}}
    rows = {"inputs": generator.standard_normal((64, *shape), np.float32)}
    rows["labels"] = generator.integers(0, 4, 64, np.int32)
    return fit_on(Classify(backbone.body, 4), params, rows, 32, SGD), rows


def with_memory(dtype, add):
    """Returns an MLP's fit with `add(fit, batches)`, on a memory with other labels."""
    fit, rows = classifier(dtype, "mlp", (16,))
    return add(fit, lambda: RowBatches(rows | {"labels": 3 - rows["labels"]}, 32, seed=0))


def with_agem(fit, batches):
    return fit.add_batches("replay", batches).add_transform("agem", transforms.agem())


def with_ewc(fit, _):
    anchor, fisher = (jax.tree.map(make, fit.params()) for make in (np.zeros_like, np.ones_like))
    penalty = transforms.ewc_penalty(0.1, transforms.ewc_consolidate(None, anchor, fisher))
    return fit.add_transform("ewc", penalty)


CHECKS = {
    "dsi": dsi,
    "dsi_sam": lambda dtype: dsi(dtype).replace(optimizer=SGD, sam_rho=0.05, microbatches=2),
    "lora": lambda dtype: decoder(dtype, has_adapters=True),
    "decoder": lambda dtype: decoder(dtype, has_adapters=False),
    "resnet": lambda dtype: classifier(dtype, "random:tiny", (16, 16, 3))[0],
    "replay": lambda dtype: with_memory(dtype, lambda fit, batches: fit.add_replay(batches, 0.5)),
    "agem": lambda dtype: with_memory(dtype, with_agem),
    "ewc": lambda dtype: with_memory(dtype, with_ewc),
}


def change(fit):
    """Returns what two steps add to the trained weights, as one vector."""
    stepper = Stepper(fit, MeshPartitioner(num_devices=1))

    def weights():
        return np.concatenate([np.ravel(x) for x in trees.by_path(stepper.state.params).values()])

    before = weights()
    stepper.advance(stepper.prepare(range(2)))
    return weights() - before


def main(folder, dtypes, *names):
    if unknown := {*names} - CHECKS.keys():
        sys.exit(f"There is no check {min(unknown)}. Choose from {', '.join(CHECKS)}.")
    report = {"device": f"{jax.devices()[0].device_kind}, with JAX {jax.__version__}"}
    for dtype in dtypes.split(","):
        Path(folder, dtype).mkdir(parents=True)
        with jax.default_matmul_precision("highest" if dtype == "float32" else None):
            for name in names or CHECKS:
                try:
                    np.save(Path(folder, dtype, name), change(CHECKS[name](dtype)))
                except Exception:  # The other checks still run.
                    traceback.print_exc()
                    report["fault"] = "A check failed."
    print(json.dumps(report))
    sys.exit("fault" in report)


if __name__ == "__main__":
    main(*sys.argv[1:])

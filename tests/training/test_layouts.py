import json
from pathlib import Path

import jax
import numpy as np
import pytest

from lljax.errors import UserError
from lljax.training import MeshPartitioner


def test_eight_devices_agree_with_one(tmp_path, start_python):
    process = start_python(Path(__file__).with_name("layouts.py"), tmp_path, devices=8)
    assert process.wait() == 0, process.output()
    found = json.loads((tmp_path / "found.json").read_text())
    assert len(found["one"]["losses"]) == 12
    for layout in ("pmap", "mesh"):
        np.testing.assert_allclose(found[layout]["losses"], found["one"]["losses"], rtol=1e-4)
        assert found[layout]["ranked"] == found["one"]["ranked"]
    np.testing.assert_allclose(found["moved"], found["one"]["losses"][:6], rtol=1e-4)
    # A shard of the head is the largest array. The whole logits would be four times its size.
    for program in ("first corpus: step", "evaluation"):
        assert found["largest"][program] == 2**20 * 32 // 8


def test_more_shards_than_devices_are_refused():
    with pytest.raises(UserError, match="Set MODEL_SHARDS to a divisor"):
        MeshPartitioner(model_shards=jax.device_count() + 1).check_batch_size(8)


def sam_by_shard(rows, shard_of):
    """per_shard_sam.py's fit in NumPy. `shard_of` says which shard has each of a batch's rows."""
    w, velocity, total, losses, shards = np.zeros(3), 0, 0, [], set(shard_of)

    def gradient(at, step, shard):
        result = 0.2 * np.array([1, 0, 2]) * (at - [0, 1, 1])
        for share, source in ((1, rows()), (0.25, rows(seed=1))):
            x, y, weights = (array.astype(float) for array in source.at(step))
            own = weights * (np.array(shard_of) == shard) * len(shards) / weights.sum()
            result = result + share * 2 * x.T @ (own * (x @ at + 1 - y))
            result = result + (0.1 * at * own.sum() if share == 1 else 0)  # The penalty's.
        return result

    for step in range(5):
        x, y, weights = rows().at(step)
        losses.append(np.average((x @ w + 1 - y) ** 2, weights=weights) + 1 + 0.05 * w @ w)
        here = {shard: gradient(w, step, shard) for shard in shards}
        uphill = [gradient(w + 0.3 * g / np.linalg.norm(g), step, n) for n, g in here.items()]
        total += np.mean([*here.values()], 0)
        velocity = 0.5 * velocity + np.mean(uphill, 0)
        w = w - 0.1 * velocity
    return {"w": w, "total": total, "losses": losses}


def test_per_shard_sam(tmp_path, start_python, rows):
    process = start_python(Path(__file__).with_name("per_shard_sam.py"), tmp_path, devices=4)
    assert process.wait() == 0, process.output()
    found = json.loads((tmp_path / "found.json").read_text())
    pairs = [0, 0, 1, 1, 2, 2, 3, 3]
    layouts = {"whole": [0] * 8, "mesh": pairs, "pmap": pairs, "two": [0, 0, 1, 1] * 2}
    for layout, shard_of in layouts.items():
        for name, expected in sam_by_shard(rows, shard_of).items():
            np.testing.assert_allclose(found[layout][name], expected, rtol=1e-4, err_msg=layout)
    x, _, weights = map(np.array, zip(rows().at(4), rows(seed=1).at(4), strict=True))
    mean = np.average(x.mean(1), 0, weights.sum(1))
    for layout in ("mesh", "pmap"):
        np.testing.assert_allclose(found[layout]["mean"], mean, rtol=1e-5)
        assert not np.allclose(found[layout]["w"], found["whole"]["w"], rtol=1e-2)
    assert found["moved"]["to pmap"] is found["moved"]["to one"] is None
    assert "sam_shards" in found["moved"]["to two"]
    whole, per_shard = found["sent"]
    assert 0.45 < per_shard / whole < 0.51

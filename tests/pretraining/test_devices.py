from pathlib import Path

import numpy as np
import pytest

from lljax import config
from lljax.training import MeshPartitioner


def test_layouts_agree(start_python, tmp_path):
    process = start_python(Path(__file__).with_name("layouts.py"), tmp_path, devices=4)
    assert process.wait() == 0, process.output()
    one, *others = (np.load(tmp_path / name / "found.npy") for name in ("one", "mesh", "pmap"))
    assert np.ptp(one) > 1e-3
    # Normalising leaves the weights' level no gradient but rounding, which Adam enlarges.
    for other in others:
        np.testing.assert_allclose(other - other.mean(), one - one.mean(), atol=2e-5)


@pytest.mark.parametrize(
    ("files", "fits"),
    [
        (["crammed_bert.gin"], ["Pre-training"]),
        (["pruning_imagenet.gin"], ["Search", "Training"]),
        (["continued_pretraining.gin", "methods/dapt.gin"], ["Training/pretrain", "Training"]),
    ],
)
def test_every_program_lowers_without_data(files, fits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = config.load_experiment([*files, "smoke.gin"])[0].study
    programs = [*study.programs(MeshPartitioner())]
    assert [each.name for each in programs if each.is_step] == [f"{fit}: step" for fit in fits]
    assert all("stablehlo" in program.lower().as_text() for program in programs)
    assert not [*tmp_path.iterdir()]

"""benchmarks/accelerator.py. tests/manual runs it in miniature."""

import importlib
from pathlib import Path

import numpy as np


def test_a_result_that_is_off_missing_or_not_a_number_fails(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    accelerator = importlib.import_module("accelerator")
    factors = {
        "cpu/float32": {"right": 1, "off": 1, "missing": 1, "nan": 1},
        "chip/float32": {"right": 1.001, "off": 1.1, "missing": 1, "nan": np.nan},
        "chip/bfloat16": {"right": 1.1, "off": 1.1, "nan": 1},
    }
    for folder, own in factors.items():
        (tmp_path / folder).mkdir(parents=True)
        for name, factor in own.items():
            np.save(tmp_path / folder / name, factor * np.arange(5.0))
    failed = accelerator.failures(accelerator.differences(tmp_path))
    assert failed == ["missing in bfloat16", "nan in float32", "off in float32"]

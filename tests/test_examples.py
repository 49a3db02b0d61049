"""The tutorial and the example of docs/extending.md, as a user runs them."""

import json
import re
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"


def test_a_method_from_outside_forgets_less_than_with_no_strength(start_python, tmp_path):
    digits = load_digits()
    x, y = np.uint8(15 * digits.images), digits.target
    np.savez(
        tmp_path / "mnist.npz", x_train=x[500:], y_train=y[500:], x_test=x[:500], y_test=y[:500]
    )
    files = ["small/split_mnist.gin", EXAMPLES / "lwf.gin"]
    settings = ["DATA_DIR=.", "MODEL_DIR=runs", "SCENARIO=domain", "Experiment.sweep=@Sweep()"]
    settings += ["Sweep.variants={'off': ['Lwf.strength = 0'], 'on': []}"]
    flags = [*(f"--gin_file={file}" for file in files), *(f"--gin.{each}" for each in settings)]
    process = start_python("-m", "lljax.train", *flags, PYTHONPATH=str(EXAMPLES))
    assert process.wait() == 0, process.output()
    off, on = (
        json.loads(path.read_text())["metrics"]["accuracy"]
        for path in sorted(tmp_path.glob("runs/*/*/results.json"))
    )
    assert on["forgetting"] < off["forgetting"] - 5 and on["average"] > off["average"]


def test_the_tutorial_shows_that_method_whole():
    code = (EXAMPLES / "lwf.py").read_text("utf-8")
    assert code in (ROOT / "docs/extending.md").read_text("utf-8") and code.count("\n") < 50


def test_the_transforms_keep_the_first_digits_in_a_flax_loop(start_python):
    process = start_python(EXAMPLES / "flax_loop.py")
    assert process.wait() == 0, process.output()
    plain, lifelong = map(float, re.findall(r": (\d+\.\d)$", process.output(), re.MULTILINE))
    assert plain < 55 and lifelong > 80

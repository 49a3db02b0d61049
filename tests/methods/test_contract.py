"""What every method must do, on every problem that has what it needs."""

import json
import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from lljax import Method, Run, configurables
from lljax.errors import UserError
from lljax.training.checkpoints import Checkpoints

pytestmark = pytest.mark.slow

cases = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("cases.py"))))
RECORDED = json.loads(cases.RECORDED.read_text("utf-8"))

EVERYWHERE = {"finetune", "sam"}
WITH_ROWS = EVERYWHERE | {"ewc", "online_ewc", "er", "online_er", "agem"}
FROM_THE_START = {"multitask", "single_task"}
ON_CLASSES = {"der_pp", "logistic_head", "ncm", "ranpac", "lora"}
ADAPTING = {"mbpa", "mbpa_pp", "meta_mbpa"}
EXPERTS = {"g2d", "real_text_routing", "cluster_routing", "oracle_routing"}
# The methods that each problem has to take. It has to refuse all the others.
TAKES = {
    "classes": WITH_ROWS | FROM_THE_START | ON_CLASSES | {"stable_sgd", "mc_sgd"},
    "stream": WITH_ROWS | FROM_THE_START | ON_CLASSES | ADAPTING,
    "spans": WITH_ROWS | FROM_THE_START | ADAPTING | EXPERTS | {"generative_replay", "lora"},
    "docids": WITH_ROWS | {"all_seen", "epsmem", "genmem", "from_scratch", "imprint"},
    "masked_text": EVERYWHERE | {"tapt", "dapt", "tartan", "tartan_sama"},
    "next_tokens": WITH_ROWS | FROM_THE_START | {"mc_sgd", "lora"},
    "language": WITH_ROWS | FROM_THE_START | {"mc_sgd", "self_rehearsal"},
}
PAIRS = [(problem, name) for problem in TAKES for name in cases.METHODS if name in TAKES[problem]]


class Killed(Exception):
    pass


def train(study, folder, **settings):
    with Run(folder, **settings) as run:
        study.run(run)
    return folder


def last_model(folder):
    run = Run.open(folder)
    fits = [entry for entry in run.phases.values() if entry.phase in ("train", "connect")]
    return run.artifact(fits[-1].stage, fits[-1].phase).params()


def assert_as_recorded(folder, name):
    found, expected = cases.summary(folder), RECORDED[name]
    # A generator's 300 steps enlarge any rounding, until its samples differ. So what is learnt from
    # those is the same only under one compiler on one processor.
    samples = name in ("spans/g2d", "spans/generative_replay")
    assert found["scores"].keys() == expected["scores"].keys()
    for metric, matrix in expected["scores"].items():
        assert found["scores"][metric] == [
            pytest.approx(row, abs=10 if samples else 1e-6) for row in matrix
        ]
    assert found["weights"].keys() == expected["weights"].keys()
    for fit, parts in expected["weights"].items():
        is_exact = not samples or fit.endswith(("/expert", "domain1/train"))
        close = {
            k: pytest.approx(x, rel=1e-5, abs=5e-4 if is_exact else 1) for k, x in parts.items()
        }
        assert found["weights"][fit] == close


@pytest.fixture(scope="module")
def finetuned(tmp_path_factory):
    """Gives the folder of plain fine-tuning on a problem."""
    folders = {}

    def of(problem):
        if problem not in folders:
            folders[problem] = train(cases.STUDIES[problem], tmp_path_factory.mktemp(problem))
        return folders[problem]

    return of


@pytest.mark.parametrize(("problem", "name"), PAIRS)
def test_contract(problem, name, finetuned, tmp_path, monkeypatch):
    study, plain = cases.study_with(problem, name), finetuned(problem)
    whole = train(study, tmp_path / "whole")
    if f"{problem}/{name}" in RECORDED:
        assert_as_recorded(whole, f"{problem}/{name}")
    if problem == "classes" or f"{problem}/{name}" not in RECORDED:
        assert (cases.summary(whole) == cases.summary(plain)) == (name == "finetune")

    # At zero strength it is fine-tuning.
    if zero := cases.METHODS[name][1]:
        folder = train(cases.study_with(problem, name, zero), tmp_path / "zero", reuse=plain)
        close = lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5)  # noqa: E731
        jax.tree.map(close, last_model(folder), last_model(plain))

    # A run that is killed within its last fit, and resumed, equals a whole one.
    fits = [entry.name for entry in Run.open(whole).phases.values() if entry.budget]
    fits = [fit for fit in fits if not fit.endswith("generator")]
    save = Checkpoints.save

    def save_and_die(self, state, progress):
        save(self, state, progress)
        if str(self.folder).endswith(fits[-1]):
            raise Killed

    if fits:
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(Checkpoints, "save", save_and_die)
            train(study, tmp_path / "resumed", log_every=2, checkpoint_seconds=0)
        assert (tmp_path / "resumed" / "checkpoints" / fits[-1] / "2").exists()
    else:
        train(study, tmp_path / "resumed")
    assert cases.summary(train(study, tmp_path / "resumed")) == cases.summary(whole)


@pytest.mark.parametrize("problem", TAKES)
def test_a_method_is_refused_by_what_it_needs(problem, tmp_path):
    for name in cases.METHODS.keys() - TAKES[problem]:
        with pytest.raises(UserError, match=r" needs .*, which this \w+ does not have"):
            replace(cases.STUDIES[problem], method=cases.METHODS[name][0]).check(Run(tmp_path))


@pytest.mark.parametrize("name", cases.OTHERS)
def test_pruners_starts_and_chains_give_their_recorded_results(name, tmp_path):
    assert_as_recorded(train(cases.OTHERS[name], tmp_path), name)


def test_every_packaged_method_and_every_record_is_in_the_contract():
    packaged = {
        kind
        for kind in vars(configurables).values()
        if isinstance(kind, type) and issubclass(kind, Method) and kind.__name__ != "Chain"
    }
    tried = {type(part) for each, _ in cases.METHODS.values() for part in (each, *each.parts())}
    assert packaged <= tried
    assert RECORDED.keys() <= {"/".join(pair) for pair in PAIRS} | cases.OTHERS.keys()

"""Each table and figure of the thesis that reports an experiment, run under smoke.gin."""

import json
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import pytest

from lljax import cli, config, packaged, train

pytestmark = pytest.mark.slow

# The rest are diagrams (Figures 1.1, 2.1, 4.1) and sizes of data sets (Tables 2.1, 2.2, C.1).
EXPERIMENTAL = """
    T3.1 T4.1 T4.2 T5.1 T5.2 T5.3 T5.4 T5.5 T6.1 T6.2 T6.3 T6.4 T6.5 T6.6 T7.1 T8.1
    TB.1 TB.2 TB.3 TB.4
    F3.1 F3.2 F3.3 F3.4 F3.5 F3.6 F4.2 F5.1 F5.2 F5.3 F5.4 F5.5 F5.6 F6.1 F6.2 F7.1 F7.2 F7.3
    F8.1 F8.2 F8.3 FA.1 FA.2 FA.3 FA.4 FA.5 FA.6 FA.7 FA.8 FA.9 FA.10 FC.1 FC.2 FC.3
"""

CONTOUR = "contour --points=2"
FROM_THE_START = f"{CONTOUR} --models initial 1 2"
LINE = "interpolate --points=2"
SHARPNESS = "sharpness --task=1 --dimensions=2"


class Arm(NamedTuple):
    """What is run for some tables (T) and figures (F).

    Attributes:
        only: A pattern of the variants to run, where smoke.gin makes the rest equal to those, or
            to those of another row. Its model has no pre-trained weights, for one.
        measures: Arguments of `lljax analyze`, for the first variant.
        plot: The kind of plot that some variant's results must have.
    """

    shows: str
    config: str
    sweep: str
    only: str = ".*"
    measures: Sequence[str] = ()
    plot: str | None = None
    settings: Sequence[str] = ()


PRETRAINED = "pretrained_finetune"
CHEMPROT = ["TASK = 'chemprot'", "ContinuedPretraining.metric = 'micro_f1'"]
ARMS = [
    Arm("T5.1 F3.3 FA.2", "five_dataset_cv", "table_5_1", "random_.*|pretrained_stable_sgd"),
    Arm(
        "T3.1 T5.4 F3.2 F3.5 F3.6 F5.1 F5.2 FA.7 FA.8 FA.9 FA.10",
        "split_cifar50",
        "table_5_1",
        PRETRAINED,
        [CONTOUR, LINE, SHARPNESS],
    ),
    Arm("T5.1 F3.2", "split_cifar100", "table_5_1", PRETRAINED),
    Arm("T5.2 F3.3 FA.1", "five_dataset_nlp", "table_5_2", "random_.*"),
    Arm("T5.2 F3.1 FA.3 FA.4 FA.5 FA.6", "split_yahoo", "table_5_2", PRETRAINED, [CONTOUR]),
    Arm("T5.3 F3.4", "fifteen_dataset_nlp", "table_5_3", "distilbert_.*"),
    Arm("T5.3 F3.4", "five_dataset_nlp", "table_5_3", "t5_small_finetune"),
    Arm("T5.5", "split_mnist", "table_5_5"),
    Arm("F5.3 F5.4", "image_pair", "figure_5_3", "svhn_mnist_.*", [FROM_THE_START]),
    Arm("F5.5 F5.6", "image_pair", "figure_5_5", "mnist_notmnist_.*", [FROM_THE_START]),
    Arm("T4.1 T4.2 F4.2", "qa_domains", "table_4_1", plot="scatter"),
    Arm("T6.1 T6.5 TB.1", "text_stream", "table_6_1"),
    Arm("T6.1 T6.5 TB.2", "qa_domains", "table_6_1", "agem"),
    Arm("T6.2", "text_stream", "table_6_2"),
    Arm("T6.2", "qa_domains", "table_6_2", "multitask_10"),
    Arm("T6.3 F6.1", "text_stream", "table_6_3", plot="heat_map"),
    Arm("T6.3", "qa_domains", "table_6_3", "er_uncertainty"),
    Arm("T6.4", "text_stream", "table_6_4"),
    Arm("T6.4", "qa_domains", "table_6_4", "mbpa_pp_forgettable_without_adaptation"),
    Arm("T6.6", "text_stream", "table_6_6", settings=["WRITE_RATE = 0.01"]),
    Arm("T6.6", "qa_domains", "table_6_6", "without_meta_50"),
    Arm("F6.2 TB.4", "text_stream", "figure_6_2"),
    Arm("F6.2 TB.4", "qa_domains", "figure_6_2", "er"),
    Arm("TB.3", "text_stream", "table_b_3"),
    Arm("TB.3", "qa_domains", "table_b_3", "single_task"),
    Arm("T7.1", "dsi_pp_nq", "table_7_1"),
    Arm("T7.1", "dsi_pp_msmarco_full", "table_7_1", "new_only"),
    Arm("F7.2 FC.1", "dsi_pp_nq", "figure_7_2"),
    Arm("F7.1 F7.3 FC.2", "dsi_pp_nq", "figure_7_3"),
    Arm("F7.3 FC.2 FC.3", "dsi_pp_msmarco", "figure_7_3_ratios"),
    Arm("F8.1", "crammed_bert", "figure_8_1"),
    Arm("F8.2", "dsi_pp_nq", "figure_8_2"),
    Arm("F8.3", "pruning_cifar10", "figure_8_3"),
    Arm("F8.3", "pruning_imagenet", "figure_8_3", "random"),
    Arm("T8.1", "continued_pretraining", "table_8_1"),
    Arm("T8.1", "continued_pretraining", "table_8_1", "finetune", settings=CHEMPROT),
]


def smaller(arm):
    """Less than smoke.gin has, by the kind of study."""
    if arm.config == "qa_domains":
        return ["TRAIN_STEPS = 3", "GeneratedDomains.questions = 40"]
    if arm.config == "text_stream":
        return ["TRAIN_STEPS = 3", "GeneratedTasks.tasks = 2"]
    if arm.config.startswith("dsi"):
        updates = ["GeneratedCorpora.updates = 1"] * (arm.sweep != "figure_8_2")
        return ["TRAIN_STEPS = 2", *updates]
    if "_8_" in arm.sweep:
        return ["TRAIN_STEPS = 4"]
    return ["TRAIN_STEPS = 2", f"GeneratedTasks.tasks = {3 if CONTOUR in arm.measures else 2}"]


def numbers(value):
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return [number for part in parts for number in numbers(part)]
    return [value] if isinstance(value, float) else []


def is_finite(value):
    return bool(numbers(value)) and all(map(math.isfinite, numbers(value)))


def read(path):
    return json.loads(path.read_text("utf-8"))


@pytest.fixture(autouse=True)
def _without_pages(monkeypatch):
    """Drawing a run's page takes longer than the run, and has tests of its own."""
    monkeypatch.setattr("lljax.report.write_html", lambda *_, **__: None)
    monkeypatch.setattr("lljax.report.comparison_page", lambda *_, **__: "")


@pytest.mark.parametrize("arm", ARMS, ids=lambda arm: f"{arm.sweep}-{arm.config}")
def test_each_variant_runs_and_does_work_of_its_own(arm, tmp_path, capsys):
    # In a file, since a flag would win over the variants.
    (tmp_path / "smaller.gin").write_text("\n".join([*smaller(arm), *arm.settings]))
    files = [f"{arm.config}.gin", f"sweeps/{arm.sweep}.gin", "smoke.gin"]
    sweep = config.load_experiment(files)[0].sweep
    names = [name for name in sweep.variants if re.fullmatch(arm.only, name)]
    lines = [
        f"MODEL_DIR = {str(tmp_path / 'runs')!r}",
        f"Sweep.leave_out = {[*sweep.leave_out, *sorted({*sweep.variants} - {*names})]}",
        "Sweep.seeds = [0]",
        f"Sweep.orders = {sweep.orders and sweep.orders[:1]}",
    ]
    files.append(tmp_path / "smaller.gin")
    train.main([*(f"--gin_file={f}" for f in files), *(f"--gin_bindings={b}" for b in lines)])

    folders = [next((tmp_path / "runs" / name).glob("*seed_0")) for name in names]
    results, work = [read(folder / "results.json") for folder in folders], {}
    for name, folder, result in zip(names, folders, results, strict=True):
        assert is_finite(result), name
        phases = json.dumps([each["inputs"] for each in read(folder / "phases.json")["phases"]])
        assert work.setdefault(phases, name) == name
    if arm.plot:
        assert arm.plot in {plot["kind"] for result in results for plot in result["plots"]}
    if "T4.2" in arm.shows:
        assert any(folders[names.index("g2d")].glob("artifacts/*/samples"))
    for measure in arm.measures:
        kind, *flags = measure.split()
        capsys.readouterr()
        cli.main(["analyze", kind, str(folders[0]), "--json", *flags])
        assert is_finite(json.loads(capsys.readouterr().out)), measure


@pytest.mark.parametrize(
    ("base", "sweep"), [("five_dataset_nlp", "table_5_3"), ("dsi_pp_nq", "figure_7_2")]
)
def test_no_variant_brings_a_real_model_into_a_smoke_run(base, sweep):
    files = [f"{base}.gin", f"sweeps/{sweep}.gin", "smoke.gin"]
    whole = config.load_experiment(files, lines := ["Sweep.orders = None"])[0]
    runs = config.load_sweep(whole, files, lines)
    assert {each.study.model for each, _ in runs} == {"random:tiny"}


def test_each_sweep_of_the_thesis_is_run():
    named = [re.fullmatch(r"sweeps/((table|figure)_.*)\.gin", name) for name in packaged.names()]
    assert {arm.sweep for arm in ARMS} == {match[1] for match in named if match}


def test_each_experiment_of_the_thesis_is_run():
    assert {number for arm in ARMS for number in arm.shows.split()} == {*EXPERIMENTAL.split()}

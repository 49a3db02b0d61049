"""A researcher's loop: a sweep with a grid, its folder reported again, and its plots saved."""

import csv
import io
import json
import shutil
import xml.etree.ElementTree as ET

import numpy as np
import pypdf
import pytest
import scipy.stats

from lljax import train
from lljax.cli import main
from lljax.errors import UserError
from lljax.metrics import summarize
from lljax.report import compare, differences_csv, load_runs, save_plots


@pytest.fixture
def make_sweep(make_run, tmp_path):
    """From each arm's method, and its seeds' (test, dev) scores on the first corpus at the end."""

    def make(arms):
        for place, (arm, (method, seeds)) in enumerate(arms.items()):
            (tmp_path / "sweep" / arm).mkdir(parents=True)
            for seed, (test, dev) in seeds.items():
                dev = {"hits@1": summarize([[80], [dev, 70]])}
                name, matrix = f"sweep/{arm}/seed_{seed}", [[80], [test, 70]]
                folder = make_run(name, matrix, seed=seed, method=method, dev=dev)
                (folder / "sweep.json").write_text(
                    json.dumps({"format_version": 2, "place": place})
                )
        return tmp_path / "sweep"

    return make


def same(*scores):
    return {seed: (score, score) for seed, score in enumerate(scores)}


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_difference_is_that_of_a_paired_t_test_over_the_shared_seeds(make_sweep):
    plain, replay = [10, 50, 30, 70], [14, 51, 39, 72]
    folder = make_sweep({"z": ("plain", same(*plain, 0)), "a": ("replay", same(*replay))})
    (comparison,) = compare(load_runs(folder))
    expected = scipy.stats.ttest_rel(np.divide(replay, 2), np.divide(plain, 2))
    found = comparison.differences("hits@1")["replay", "plain"]
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()))
    assert (found.mean / found.error, found.pairs) == pytest.approx((expected.statistic, 4))
    means = {row["score"]: row["mean"] for row in rows_of(differences_csv([comparison]))}
    assert [means[key] for key in ("average", "forgetting", "backward_transfer")] == [
        "2.0",
        "-4.0",
        "4.0",
    ]


@pytest.mark.parametrize("part", ["", "plain", "plain/seed_1"])
def test_a_part_of_a_sweep_that_is_given_again_changes_nothing(make_sweep, tmp_path, part):
    folder = make_sweep({"plain": ("plain", same(10, 50)), "replay": ("replay", same(14, 51))})
    (latest := tmp_path / "latest").symlink_to(folder / part)
    alone = differences_csv(compare(load_runs(folder)))
    for again in (latest, folder / part):
        assert differences_csv(compare(load_runs(folder, again))) == alone
        assert differences_csv(compare(load_runs(again, folder))) == alone


def test_an_addition_is_set_against_the_method_without_it(make_sweep):
    runs = load_runs(make_sweep({v: (v.upper(), same(1, 2)) for v in ("ft", "er", "er+sam")}))
    assert [*compare(runs)[0].differences("hits@1")] == [("ER", "FT"), ("ER+SAM", "ER")]
    assert [*compare(runs, "er")[0].differences("hits@1")] == [("FT", "ER"), ("ER+SAM", "ER")]
    with pytest.raises(UserError, match="one of: ft; er; er"):
        compare(runs, "ewc")


def test_a_grid_is_chosen_from_by_dev_scores_of_all_seeds(make_sweep, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    arms = {
        "plain": ("plain", same(10, 10)),
        "ewc,L=1": ("ewc", {0: (90, 20), 1: (90, 20)}),
        "ewc,L=10": ("ewc", {0: (30, 40), 1: (34, 40)}),
        "ewc,L=100": ("ewc", {0: (99, 99)}),
    }
    main(["report", str(make_sweep(arms))])
    dev, test = capsys.readouterr().out.split("Hits@1 (%)")
    assert [line.split()[1] for line in dev.splitlines() if "chosen, best" in line] == ["L=10"]
    assert all(f"ewc, L={value} " in dev for value in (1, 10, 100))
    assert "L=1 " not in test and "L=100" not in test
    assert "ewc, L=10 - plain 2 +11.0 1.0 -1.7 to +23.7" in " ".join(test.split())


def test_a_grid_over_models_has_them_all_in_one_table_of_dev_scores(make_sweep):
    scores = {"small": (90, 20), "base": (30, 40)}
    folder = make_sweep({f"a,MODEL={name}": ("a", {0: each}) for name, each in scores.items()})
    for name in scores:
        file = folder / f"a,MODEL={name}/seed_0/manifest.json"
        file.write_text(file.read_text().replace("t5-small", f"t5-{name}"))
    (comparison,) = compare(load_runs(folder))
    assert comparison.model == "t5-base"
    assert [each.name for each in comparison.dev["hits@1"]] == ["a, MODEL=small", "a, MODEL=base"]
    assert [each.name for each in comparison.metrics["hits@1"]] == ["a, MODEL=base", "BM25"]


def test_a_grid_over_generators_leaves_each_model_its_own_table(make_sweep):
    folder = make_sweep({"a,GENERATOR_MODEL=x": ("a", same(10, 90))})
    file = folder / "a,GENERATOR_MODEL=x/seed_1/manifest.json"
    file.write_text(file.read_text().replace("t5-small", "t5-base"))
    assert [each.model for each in compare(load_runs(folder))] == ["t5-small", "t5-base"]


def test_the_choice_is_over_all_the_folders_that_are_given(make_sweep):
    folder = make_sweep({"a,L=1": ("a", same(10, 90)), "a,L=2": ("a", same(20, 30))})
    for arm in ("a,L=1", "a,L=2"):
        (folder.parent / "more" / arm).mkdir(parents=True)
        (folder / arm / "seed_1").rename(folder.parent / "more" / arm / "seed_1")
    for runs in (
        load_runs(folder, folder.parent / "more"),
        load_runs(*folder.parent.glob("*/a,*")),
    ):
        assert [each.name for each in compare(runs)[0].metrics["hits@1"]] == ["a, L=1", "BM25"]


def test_a_run_from_outside_leaves_the_variants_whole(make_sweep, make_run):
    folder = make_sweep({"a": ("a", same(10, 20)), "b,L=1": ("b", same(30, 50))})
    (comparison,) = compare(load_runs(folder, lone := make_run(method="a")), "b,L=1")
    pairs = {names: each.pairs for names, each in comparison.differences("hits@1").items()}
    assert pairs == {("a", "b, L=1"): 2, (f"a ({lone})", "b, L=1"): 1}


def test_runs_that_are_still_going_are_left_out_and_named(make_sweep, caplog):
    folder = make_sweep({"a": ("a", same(10, 20, 30))})
    (folder / "a/seed_1/results.json").unlink()
    early = {"format_version": 2, "stages": ["D0"], "metrics": {"hits@1": summarize([[80]])}}
    (folder / "a/seed_2/results.json").write_text(json.dumps(early))
    assert [run.seed for run in load_runs(folder)] == [run.seed for run in load_runs(folder / "a")]
    assert [run.seed for run in load_runs(folder)] == [0]
    assert "seed_1" in caplog.text and "seed_2" in caplog.text
    shutil.rmtree(folder / "a/seed_0")
    with pytest.raises(UserError, match="has finished"):
        load_runs(folder)


def test_a_sweep_that_recorded_no_places_starts_with_fine_tuning(make_sweep):
    folder = make_sweep({name: (name, same(1)) for name in ("er", "finetune", "agem")})
    for file in folder.glob("*/*/sweep.json"):
        file.unlink()
    assert [run.variant for run in load_runs(folder)] == ["finetune", "agem", "er"]


def test_plots_are_saved_with_their_numbers(make_sweep, tmp_path):
    runs = load_runs(make_sweep({"a": ("=A1", same(10, 20))}))
    summary, stages = save_plots(runs, tmp_path / "pdf")
    assert "Forgetting" in pypdf.PdfReader(str(summary)).pages[0].extract_text()
    points = {
        tuple(row.values())[:3]: row for row in rows_of(stages.with_suffix(".csv").read_text())
    }
    point = points["Hits@1 on D0 (%)", "'=A1", "D1"]
    assert (float(point["y"]), float(point["std"])) == pytest.approx((15, 50**0.5))
    for path in save_plots(runs[:1], tmp_path / "svg", "svg"):
        assert ET.parse(path).getroot().tag.endswith("svg")
        assert rows_of(path.with_suffix(".csv").read_text())


def test_a_real_sweep_passes_over_what_diverges_and_its_folder_reports_the_same(
    tmp_path, capsys, caplog
):
    flags = [
        "--gin_file=small/split_mnist.gin",
        "--gin_file=smoke.gin",
        "--gin_file=sweeps/ewc_strength.gin",
        f"--gin.MODEL_DIR={tmp_path}",
        "--gin.MODEL=mlp",
        "--gin.SCENARIO=domain",
        "--gin.Sweep.seeds=[0, 1]",
    ]
    grid = "--gin.Sweep.grid={'ewc': {'EWC_LAMBDA': [1e30, 1]}}"
    train.main([*flags, grid])
    printed = capsys.readouterr().out
    assert "ewc,EWC_LAMBDA=1e+30 is passed over" in caplog.text
    assert "ewc, EWC_LAMBDA=1 - finetune" in printed and "FWT" in printed
    main(["report", str(tmp_path), "--plots", str(tmp_path / "plots"), "--format", "SVG"])
    assert printed.startswith(capsys.readouterr().out)
    assert (tmp_path / "plots/summary_accuracy.svg").exists()
    assert "has 4 of its 6 runs" in caplog.text

    for wrong, said in [
        ([grid.replace("EWC_LAMBDA", "EWC_LAMDA")], "EWC_LAMDA"),
        ([grid.replace("'ewc'", "'ecw'")], "The variants are"),
        ([grid.replace("[1e30, 1]", "1")], "lists of values"),
        ([grid.replace("1e30, 1", "@Reservoir()")], "give each a variant"),
        ([grid.replace(", 1]", "]")], "not finite"),
        ([grid, "--gin.EWC_LAMBDA=5"], "sets it for all runs"),
    ]:
        with pytest.raises(SystemExit):
            train.main([*flags, *wrong])
        assert said in capsys.readouterr().err

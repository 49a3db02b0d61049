"""A researcher's loop: a sweep with a grid, its folder reported again, and its plots saved."""

import csv
import io
import json
import re
import shutil
import xml.etree.ElementTree as ET

import numpy as np
import pypdf
import pytest
import scipy.stats
from rich.console import Console

from lljax import report, train
from lljax.cli import main
from lljax.errors import UserError
from lljax.metrics import summarize
from lljax.report import compare, differences_csv, landscape, load_runs, save_plots


@pytest.fixture
def make_sweep(make_run, tmp_path):
    """From each arm's method, and its seeds' (test, dev) scores on the first corpus at the end."""

    def make(arms, sweep="sweep"):
        for place, (arm, (method, seeds)) in enumerate(arms.items()):
            (tmp_path / sweep / arm).mkdir(parents=True)
            for seed, (test, dev) in seeds.items():
                dev = {"hits@1": summarize([[80], [dev, 70]])}
                name, matrix = f"{sweep}/{arm}/seed_{seed}", [[80], [test, 70]]
                folder = make_run(name, matrix, seed=seed, method=method, dev=dev)
                (folder / "sweep.json").write_text(
                    json.dumps({"format_version": 2, "place": place})
                )
        return tmp_path / sweep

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
    found = comparison.differences("hits@1")["a", "z"]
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
    assert [*compare(runs)[0].differences("hits@1")] == [("er", "ft"), ("er+sam", "er")]
    for variant_or_method in ("er", "ER"):
        (comparison,) = compare(runs, variant_or_method)
        assert [*comparison.differences("hits@1")] == [("ft", "er"), ("er+sam", "er")]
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
    runs = load_runs(make_sweep({"base": ("=A1", same(10, 20))}))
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


def names_in(*folders):
    (comparison,) = compare(load_runs(*folders))
    return [(row.name, len(row.matrices)) for row in comparison.metrics["hits@1"][:-1]]


@pytest.mark.parametrize("given", [".", "*", "*/seed_*"])
def test_variants_keep_their_names_in_every_output(
    make_sweep, tmp_path, capsys, monkeypatch, given
):
    monkeypatch.setenv("COLUMNS", "200")
    folder = make_sweep({"er_200": ("er", same(10, 20)), "er_500,L=1,M=2": ("er", same(30, 50))})
    folders = [folder] if given == "." else sorted(folder.glob(given))
    outputs = ("html", "csv", "latex", "differences", "plots")
    main(
        ["report", *map(str, folders), "--format=svg", *(f"--{o}={tmp_path / o}" for o in outputs)]
    )
    files = [*(tmp_path / each for each in outputs[:-1]), *(tmp_path / "plots").iterdir()]
    for text in (capsys.readouterr().out, *(file.read_text() for file in files)):
        text = text.replace(r"\_", "_")
        assert "er_200" in text and "er_500, L=1, M=2" in text and "er, er_" not in text
    assert {row["method"] for row in rows_of((tmp_path / "csv").read_text())} == {
        "er_200",
        "er_500, L=1, M=2",
        "BM25",
    }


def test_a_single_run_of_a_sweep_is_headed_by_its_variant(
    make_sweep, tmp_path, capsys, monkeypatch
):
    run = make_sweep({"small": ("er", same(10))}) / "small/seed_0"
    monkeypatch.chdir(run)
    main(["report", ".", f"--plots={tmp_path / 'plots'}", "--format=svg"])
    assert capsys.readouterr().out.startswith("small (er), t5-small, seed 0")
    assert all(">small<" in plot.read_text() for plot in (tmp_path / "plots").glob("*.svg"))
    assert "<h1>small (er), " in report.write_html(run).read_text()
    found = {"run": str(run), "method": "er", "scenario": "s", "split": "test", "task": "D0"}
    landscape.plot("interpolate", [found | {"losses": {"D1": [1, 2]}}], tmp_path / "line.svg")
    assert ">small, s<" in (tmp_path / "line.svg").read_text()
    monkeypatch.chdir(run.parent)
    assert names_in(".") == [("small", 1)]
    assert names_in(shutil.copytree(run, tmp_path / "kept")) == [("er", 1)]


def test_a_variant_that_does_not_name_its_method_has_a_column_for_it(make_sweep):
    def table(variant):
        runs = load_runs(make_sweep({variant: ("er", same(10))}, sweep=variant))
        return report.to_latex(compare(runs))

    assert "Variant & Method & Runs" in (text := table("larger")) and "larger & er & 1" in text
    assert "Variant" not in table("er_200")


def test_a_sweep_over_seeds_alone_is_named_by_its_method(make_sweep):
    alone = make_sweep({"base": ("er", same(1, 2))}, "alone")
    other = make_sweep({"base": ("ewc", same(1, 2))}, "other")
    assert names_in(alone, other) == [("er", 2), ("ewc", 2)]
    named = make_sweep({"base": ("er", same(1)), "more": ("er", same(2))})
    assert names_in(named) == [("base", 1), ("more", 1)]


def test_sweeps_that_share_a_variants_name_and_seeds_get_a_row_each(make_sweep):
    arms = {"er": ("er", same(10, 20)), "er+sam": ("er+sam", same(30, 50))}
    (comparison,) = compare(load_runs(make_sweep(arms, "monday"), make_sweep(arms, "friday")))
    assert {names: each.pairs for names, each in comparison.differences("hits@1").items()} == {
        ("er (friday)", "er (monday)"): 2,
        ("er+sam (monday)", "er (monday)"): 2,
        ("er+sam (friday)", "er (friday)"): 2,
    }


def test_sweeps_that_use_one_name_for_different_methods_are_not_mixed(make_sweep):
    first = make_sweep({"mine": ("er", {0: (1, 1)}), "tuned,L=1": ("ewc", same(9))}, "first")
    second = make_sweep({"mine": ("agem", {1: (2, 2)}), "tuned,R=1": ("sam", same(5))}, "second")
    expected = {"mine (er)", "mine (agem)", "tuned, L=1", "tuned, R=1"}
    assert {name for name, _ in names_in(first, second)} == expected


def test_a_run_that_is_given_again_does_not_undo_a_grids_choice(make_sweep):
    folder = make_sweep({"a,L=1": ("a", same(10)), "a,L=2": ("a", same(20))})
    assert names_in(folder / "a,L=1/seed_0", folder) == [("a, L=2", 1)]


def test_the_best_of_each_column_is_bold(make_sweep):
    # On D0, a and b are equal as printed. On D1 all are equal, and so is learning.
    folder = make_sweep({"a": ("a", same(95.04)), "b": ("b", same(94.96)), "c": ("c", same(20))})
    for file in folder.glob("*/*/results.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"baselines": None}))
    comparisons = compare(load_runs(folder))
    best = ["95.0", "70.0", "82.5", "-15.0", "75.0", "81.3", "15.0"]
    # The average incremental accuracies of a and b are 81.26 and 81.24, which print differently.
    test = [*best, *(cell for cell in best if cell != "81.3"), "70.0", "75.0"]
    dev = ["82.5", "-15.0"] * 2

    assert re.findall(r"\\textbf\{(.*?)\}", report.to_latex(comparisons)) == test
    assert re.findall("<strong>(.*?)</strong>", report.comparison_page(comparisons)) == dev + test
    console = Console(file=io.StringIO(), width=200, force_terminal=True, color_system="standard")
    report.print_comparisons(comparisons, console)
    assert re.findall(r"\x1b\[1m *(-?[\d.]+)\x1b", console.file.getvalue()) == dev + test
    assert "textbf" not in report.to_latex(compare(load_runs(folder / "a")))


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

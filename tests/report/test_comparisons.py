import pytest

from lljax.report import by_variant, compare, load_run


def compared(*folders):
    return compare(load_run(folder) for folder in folders)


def test_methods_are_averaged_over_seeds_and_the_baseline_counts_each_seed_once(make_run):
    (comparison,) = compared(
        make_run("a", [[80], [50, 70]], bm25=90),
        make_run("bb", [[80], [56, None]], bm25=80, seed=1),
        make_run("c", [[80], [10, 90]], bm25=90, method="cl(Dn)"),
    )
    seen, new, bm25 = comparison.metrics["hits@1"]
    assert (seen.name, new.name, bm25.name) == ("cl(Un)", "cl(Dn)", "BM25")
    assert seen.finals() == [pytest.approx((53, 18**0.5, 2)), (70, None, 1)]
    assert seen.summary("forgetting") == pytest.approx((27, 18**0.5, 2))
    assert seen.summary("average", stages=1) == (80, 0, 2)
    assert seen.summary("forgetting", stages=1) == (None, None, 0)
    assert new.summary("average") == (50, None, 1)
    assert bm25.summary("average") == pytest.approx((82, 50**0.5, 2))


@pytest.mark.parametrize(
    "change",
    [
        {"model": "t5-base"},
        {"documents": 401},
        {"stages": ["x", "y"]},
        {"study": "qa"},
        {"source": "MsMarco"},
    ],
)
def test_unlike_runs_are_not_averaged(make_run, change):
    comparisons = compared(make_run("a"), make_run("b", [[0], [0, 0]], seed=1, **change))
    averages = [one.metrics["hits@1"][0].summary("average") for one in comparisons]
    assert averages == [(60, None, 1), (0, None, 1)]


def test_runs_that_share_a_seed_are_listed_apart_and_a_folder_counts_once(make_run):
    first, second = make_run("a"), make_run("b")
    (comparison,) = compared(first, second, first)
    names = [series.name for series in comparison.metrics["hits@1"]]
    assert names == [f"cl(Un) ({first})", f"cl(Un) ({second})", "BM25"]
    assert "share a seed" in comparison.notes[0]


def test_variants_of_one_method_are_each_averaged_over_seeds(make_run, tmp_path):
    runs = []
    for variant, score in (("r2", 10.0), ("r32", 50.0)):
        (tmp_path / variant).mkdir()
        for seed in (0, 1):
            matrix = [[80.0], [score + 2 * seed] * 2]
            runs.append(load_run(make_run(f"{variant}/seed_{seed}", matrix, seed=seed)))
    rows = compare(by_variant(runs))[0].metrics["hits@1"][:2]
    found = {row.name: row.summary("average").mean for row in rows}
    assert found == {"r2": 11, "r32": 51}


def test_a_link_to_a_run_is_that_run(make_run, tmp_path):
    (latest := tmp_path / "latest").symlink_to(run := make_run("a"))
    (comparison,) = compared(run, latest)
    assert [series.name for series in comparison.metrics["hits@1"]] == ["cl(Un)", "BM25"]
    assert comparison.metrics["hits@1"][0].summary("average") == (60, None, 1)

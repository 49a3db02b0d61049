"""A user's words and gin files reach the workers as they were."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

TEXTS = [
    "two  spaces",
    'it\'s "quoted"',
    "$(echo expanded) `echo expanded` $HOME ${PATH}",
    "back\\slash \\' & ; | * ~ ! # {a,b} %s",
    "two\nlines\n",
    "naïve 検索",
    "",
]


def test_text_stays_text(cloud):
    flags = [f"--gin.NOTE={text}" for text in TEXTS] + ["--gin.MODEL_DIR='gs://bucket/my run'"]
    variables = {f"TEXT_{index}": text for index, text in enumerate(TEXTS)}
    options = [f"--env={name}={text}" for name, text in variables.items()]
    cloud.launch("run", "nq", "--type=v4-16", *options, "--", "--gin_file=smoke.gin", *flags)

    assert [event["words"][3:] for event in cloud.events("prepare")] == [flags] * 3
    assert [event["words"][3:-1] for event in cloud.events("train")] == [flags] * 2
    for event in cloud.events("train"):
        assert variables.items() <= event["environment"].items()
        assert event["environment"]["TFDS_DATA_DIR"] == "gs://bucket/tensorflow_datasets"


def test_the_values_of_variables_are_not_shown(cloud):
    output = cloud.launch("start", "nq", "--env=HF_TOKEN=s3cret", "--", "--gin_file=smoke.gin")
    assert "s3cret" not in output + json.dumps(cloud.calls())


def test_a_users_gin_files_load_on_a_worker(cloud):
    """The real prepare.py reads them, where the originals are gone. Each file sets one size."""
    absolute = cloud.folder / "far away/sizes.gin"
    files = {
        cloud.desk / "my $(own).gin": (
            "\ufeffinclude 'dsi_pp_nq.gin'\r\ninclude \"smoke.gin\"  # Offline.\r\n"
            "# include 'absent.gin'\r\ninclude 'parts/first.gin'"
        ),
        cloud.desk / "library/parts/first.gin": (
            "include '../sizes.gin'\nGeneratedCorpora.first_size = 31\n"
        ),
        cloud.folder / "sizes.gin": "GeneratedCorpora.updates = 3\n",
        absolute: "GeneratedCorpora.update_size = 7\n",
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    flags = ["--gin_file", "my $(own).gin", f"--gin_file={absolute}"]
    cloud.launch("run", "nq", "--", *flags, "--gin_search_paths=empty,library")
    for path in files:
        path.unlink()

    worker = cloud.folder / "tpus/nq/w0/lljax-tpu"
    result = subprocess.run(
        [sys.executable, "bundle/source/launch/prepare.py", *cloud.events("train")[0]["words"]],
        cwd=worker,
        env=os.environ | {"PYTHONPATH": str(worker / "bundle/source")},
        capture_output=True,
        text=True,
    )
    assert f"Prepared {31 + 3 * 7} documents." in result.stdout, result.stderr


def test_files_that_a_sweep_or_a_binding_includes_are_packed(cloud):
    for name in ("a.gin", "../b.gin", "../c.gin"):
        (cloud.desk / name).write_text(f"# {name}\n")
    sweep = """Sweep.variants = {'include': ["include 'a.gin'", 'include "../b.gin"']}\n"""
    (cloud.desk / "sweep.gin").write_text(sweep)
    flags = ["--gin_file=sweep.gin", "--gin_bindings=SEED = 1\ninclude '../c.gin'"]
    cloud.launch("run", "nq", "--", *flags)

    (train,) = cloud.events("train")
    assert train["words"][-1] == flags[-1].replace("..", "outside/2")
    assert train["gin"] == {
        "bundle/gin/sweep.gin": sweep.replace("..", "outside/1"),
        "bundle/gin/a.gin": "# a.gin\n",
        "bundle/gin/outside/1/b.gin": "# ../b.gin\n",
        "bundle/gin/outside/2/c.gin": "# ../c.gin\n",
    }


def test_a_missing_or_circular_include_is_refused_before_any_call(cloud):
    (cloud.desk / "a.gin").write_text("include 'b.gin'\n")
    assert "no gin file b.gin" in cloud.launch("run", "nq", "--", "--gin_file=a.gin", status=2)
    (cloud.desk / "b.gin").write_text("include 'a.gin'\n")
    assert "includes itself" in cloud.launch("run", "nq", "--", "--gin_file=a.gin", status=2)
    assert cloud.calls() == []


@pytest.mark.parametrize(
    ("config", "said"), [("own_pruning", "Prepared generated"), ("crammed_bert", "")]
)
def test_other_studies_are_prepared_too(start_python, config, said):
    script = Path(__file__).parents[2] / "launch/prepare.py"
    process = start_python(script, f"--gin_file={config}.gin", "--gin_file=smoke.gin")
    assert process.wait() == 0 and said in process.output(), process.output()

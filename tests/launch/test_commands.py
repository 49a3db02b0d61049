"""What each command does when nothing goes wrong, and what is refused."""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CONFIG = "--gin_file=dsi_pp_nq.gin"
JOB = ["--", CONFIG, "--gin.MODEL_DIR=gs://bucket/nq"]


def test_the_scripts_pass_shellcheck():
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    shellcheck = shutil.which("shellcheck", path=path)
    assert shellcheck, "shellcheck is missing. Install the extra [dev]."
    result = subprocess.run([shellcheck, *ROOT.glob("launch/*.sh")], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_run_creates_installs_and_trains_once(cloud):
    output = cloud.launch("run", "nq", "--project", "mine", "--create-flag=--network=lab", *JOB)

    (create,) = cloud.calls("create")
    assert set(create[4:]) == {
        *("nq", "--accelerator-type=v4-8", "--version=tpu-ubuntu2204-base", "--network=lab"),
        *("--zone=us-central2-b", "--project=mine", "--quiet"),
    }
    venv, install, train = cloud.events("venv", "install", "prepare", "train")
    assert venv["python"] in ("3.11", "3.12")
    assert install["words"][-4:] == shlex.split("--constraint constraints.txt --editable .[tpu]")
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = {"pyproject.toml", "constraints.txt", "lljax/train.py", "gin_configs/smoke.gin"}
    assert {settings["project"]["readme"], *needed} <= set(install["files"])
    built_in = settings["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    assert built_in.keys() <= {file.partition("/")[0] for file in install["files"]}
    assert not [file for file in install["files"] if "__pycache__" in file]
    assert train["words"][1:] == [CONFIG, "--gin.DOWNLOAD=True", JOB[-1]]
    assert train["environment"]["TFDS_DATA_DIR"] == "gs://bucket/tensorflow_datasets"
    assert train["environment"]["NO_GCE_CHECK"] == "false"
    assert "Training has finished" in output and "delete nq" in output
    assert "STILL BILLING: the TPU nq in us-central2-b (--type=v4-8)" in output
    assert cloud.tpus() == ["nq"]
    assert not list((cloud.folder / "tmp").iterdir())


def test_on_a_slice_one_worker_downloads_before_all_train(cloud):
    options = ["--type=v4-16", "--tfds-dir=gs://data/tfds", "--internal-ip", "--delete-when-done"]
    cloud.launch("run", "nq", *options, *JOB)

    first, second, *rest = cloud.events("prepare", "prepare ends", "train")
    assert [(event["what"], event["worker"]) for event in (first, second)] == [
        ("prepare", "w0"),
        ("prepare ends", "w0"),
    ]
    assert sorted(event["worker"] for event in rest if event["what"] == "prepare") == ["w0", "w1"]
    assert sorted(event["worker"] for event in rest[-2:]) == ["w0", "w1"]
    for train in rest[-2:]:
        assert train["words"] == [*first["words"], "--multiprocess"]
        assert train["environment"]["TFDS_DATA_DIR"] == "gs://data/tfds"
    assert all("--internal-ip" in call for call in cloud.calls("ssh", "scp"))
    assert cloud.tpus() == []


def test_with_no_bucket_the_run_and_its_data_are_on_the_boot_disk(cloud):
    output = cloud.launch("run", "nq", "--", CONFIG, "--gin.MODEL_DIR=runs/nq")

    (train,) = cloud.events("train")
    assert "--gin.DOWNLOAD=True" in train["words"] and "TFDS_DATA_DIR" not in train["environment"]
    assert "Deleting it loses a run that is on its disk" in output
    assert (cloud.folder / "tpus/nq/w0/lljax-tpu/runs/nq").is_dir()


def test_start_status_logs_stop_and_delete(cloud):
    cloud.launch("create", "nq", "--spot")
    assert "nq: READY, --type=v4-8 --spot\nhost-w0: no job" in cloud.launch("status", "nq")

    cloud.plan("train", "hang hang")
    cloud.launch("start", "nq", "--spot", *JOB)
    cloud.wait_until(lambda: (cloud.folder / "plan-train-w0").read_text() == "hang")
    assert "host-w0: train running" in cloud.launch("status", "nq")
    cloud.launch("stop", "nq")
    assert len(cloud.events("saved")) == 1
    assert "host-w0: train stopped" in cloud.launch("status", "nq")
    assert "train ended with status 143" in cloud.launch("logs", "nq")

    cloud.launch("start", "nq", "--spot", *JOB)
    follower = cloud.spawn("logs", "nq")
    assert any("starts on host-w0" in line for line in follower.stdout)
    assert follower.poll() is None
    cloud.release()
    assert "train is released" in follower.stdout.read()
    assert "host-w0: train finished" in cloud.launch("status", "nq")
    assert [event["step"] for event in cloud.events("train")] == [0, 1]
    assert len(cloud.calls("create")) == len(cloud.events("venv")) == 1

    cloud.launch("delete", "nq")
    assert "There is no TPU nq" in cloud.launch("status", "nq", status=1)


def test_a_dry_run_prints_the_commands_of_a_real_one(cloud):
    words = ["run", "nq", "--type=v4-16", "--spot", "--delete-when-done", *JOB]
    output = cloud.launch("--dry-run", *words)
    assert cloud.calls() == []
    assert "python -m lljax.train" in output and "--multiprocess" in output

    def outline(calls):
        """Without the polls, whose number varies, and the temporary folder and the token."""
        calls = [call for call in calls if call[3] != "list" and " status;" not in " ".join(call)]
        return [
            [word.split(" start ")[0] for word in call if str(cloud.folder) not in word]
            for call in calls
        ]

    printed = [shlex.split(line)[1:] for line in output.splitlines() if line.startswith("gcloud ")]
    cloud.launch(*words)
    assert outline(printed) == outline(cloud.calls())
    assert {call[3] for call in printed} == {"list", "create", "scp", "ssh", "delete"}


@pytest.mark.parametrize("command", ["create", "status", "logs", "stop", "delete"])
def test_a_dry_run_needs_no_gcloud(cloud, command):
    (cloud.folder / "bin/gcloud").unlink()
    assert cloud.launch(command, "nq", "--dry-run").startswith("gcloud compute tpus tpu-vm ")
    assert "gcloud is not on PATH" in cloud.launch(command, "nq", status=2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "usage:"),
        ("fly nq", "no command 'fly'"),
        ("create", "not a name for a TPU"),
        ("create 'My $(TPU)'", "'My $(TPU)' is not a name"),
        ("create nq v4-8", "a word too many"),
        ("create nq --sport", "no option --sport"),
        ("create nq --zone", "--zone needs a value"),
        ("create nq --type=v4-12", "Choose v4-N"),
        ("create nq --type=v3-8", "Choose v4-N"),
        ("create nq --type=v6e-12", "Choose v4-N"),
        ("create nq --type=v5e-8", "Add --zone"),
        ("run nq --silence=1h", "--silence takes a whole number"),
        (f"create nq -- {CONFIG}", "Only run and start"),
        ("run nq --retries=-1", "--retries takes a whole number"),
        ("run nq --poll=soon", "--poll takes a number"),
        ("run nq --env=TOKEN", "--env takes NAME=VALUE"),
        ("start nq --delete-when-done", "needs the command run"),
        ("run nq --", "Name a config"),
        (f"run nq {CONFIG}", "Put -- before"),
        ("run nq -- --gin_file=missing.gin", "no gin file missing.gin"),
        (f"run nq -- {CONFIG} --multiprocess", "Leave out --multiprocess"),
        (f"run nq --spot -- {CONFIG}", "loses its disk"),
        (f"run nq --spot -- {CONFIG} --gin.MODEL_DIR=gs://", "loses its disk"),
        (f"run nq --spot -- {CONFIG} {JOB[-1]} --gin_bindings \"MODEL_DIR = 'a'\"", "loses its"),
        (f"run nq --type=v4-16 -- {CONFIG} --gin.MODEL_DIR=runs/nq", "share no disk"),
        (f"run nq --delete-when-done -- {CONFIG}", "would delete the results"),
    ],
)
def test_a_mistake_is_refused_before_any_call(cloud, line, message):
    assert message in cloud.launch(*shlex.split(line), status=2)
    assert cloud.calls() == []


def test_a_spot_vm_cannot_pass_for_another_kind(cloud):
    cloud.launch("create", "nq", "--spot")
    output = cloud.launch("run", "nq", "--", CONFIG, status=2)
    assert "exists with --type=v4-8 --spot" in output
    assert cloud.calls("scp", "ssh", "delete") == []

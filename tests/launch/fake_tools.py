"""A worker's `python3`, `uv` and `python`, and the user's `curl`, told apart by the first argument.

Each call is recorded in `$CLOUD/events`. A job takes its next act from `$CLOUD/plan-PHASE-WORKER`:
a status to exit with, `hang`, `reboot` or `preempt`. With no acts left it finishes. Training counts
its starts in a checkpoint under `$CLOUD/buckets`, or on the worker's disk for a local MODEL_DIR.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

CLOUD, HOME = Path(os.environ["CLOUD"]), Path(os.environ["HOME"])


def record(what, **facts):
    with (CLOUD / "events").open("a") as events:
        events.write(json.dumps({"what": what, "worker": HOME.name, **facts}) + "\n")


def provide(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(CLOUD / "tools" / path.name)


def next_act(phase):
    plan = CLOUD / f"plan-{phase}-{HOME.name}"
    act, *rest = (plan.exists() and plan.read_text().split()) or ["0"]
    plan.write_text(" ".join(rest))
    return act


def preempt():
    node = HOME.parent / "node.json"
    (HOME / "node").write_text(node.read_text().replace("READY", "PREEMPTED"))
    (HOME / "node").replace(node)


def perform(phase):
    act = next_act(phase)
    print(f"{phase} says {act}", flush=True)
    if act == "preempt":
        preempt()
        sys.exit(255)
    if act == "reboot":
        os.killpg(0, signal.SIGKILL)
    if act == "hang":
        while not (CLOUD / "release").exists():
            time.sleep(0.02)
        print(f"{phase} is released")
        act = "0"
    record(f"{phase} ends")
    sys.exit(int(act))


def save(*_):
    record("saved")
    os._exit(143)


def train(words):
    signal.signal(signal.SIGTERM, save)
    folders = [word.partition("=")[2] for word in words if word.startswith("--gin.MODEL_DIR=")]
    folder = Path([".", *folders][-1].strip("'").replace("gs://", f"{CLOUD}/buckets/"))
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"checkpoint-{HOME.name}").open("a") as checkpoint:
        step = checkpoint.tell()
        checkpoint.write("x")
    gin = {str(path): path.read_text() for path in Path("bundle/gin").rglob("*.gin")}
    record("train", words=words, step=step, environment=dict(os.environ), gin=gin)
    perform("train")


def main(tool, *words):
    if tool == "curl":
        record("curl", address=words[-1])
        Path(words[words.index("--output") + 1]).write_text("default/train-0-of-1.parquet")
        print(200, end="")
    elif (tool, *words[:3]) == ("python3", "-m", "pip", "install"):
        provide(Path(words[words.index("--target") + 1], "bin/uv"))
    elif (tool, words[0]) == ("uv", "venv"):
        record("venv", python=words[words.index("--python") + 1])
        provide(Path(words[-1], "bin/python"))
    elif (tool, *words[:2]) == ("uv", "pip", "install"):
        record("install", words=words, files=[str(path) for path in Path().rglob("*")])
        perform("install")
    elif (tool, *words[:2]) == ("python", "-m", "lljax.train"):
        train(words[2:])
    else:
        assert tool == "python" and Path(words[0]).samefile("bundle/source/launch/prepare.py")
        record("prepare", words=words[1:])
        perform("prepare")


if __name__ == "__main__":
    main(*sys.argv[1:])

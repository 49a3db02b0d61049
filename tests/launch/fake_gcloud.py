"""A gcloud that keeps its TPUs in the folder $CLOUD, and really runs the commands sent to them.

A TPU is `$CLOUD/tpus/NAME`: `node.json`, and a home folder for each worker. A request for one is
`$CLOUD/requests/NAME`. Only flags that the real one has are accepted.
A line `VERB MESSAGE` in `$CLOUD/faults` makes one call fail.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

CLOUD = Path(os.environ["CLOUD"])


def parse(words, known):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--zone", required=True)
    parser.add_argument("--project")
    # The real one would ask a question, with nobody there to answer.
    parser.add_argument("--quiet", action="store_true", required=True)
    for flag in known:
        parser.add_argument(flag.rstrip("="), action="store" if "=" in flag else "store_true")
    return parser.parse_args(words)


def raise_fault(verb):
    faults = (CLOUD / "faults").read_text().splitlines()
    for fault in faults:
        if fault.startswith(verb + " "):
            faults.remove(fault)
            (CLOUD / "faults").write_text("".join(f"{line}\n" for line in faults))
            sys.exit(f"ERROR: {fault}")


def existing(name):
    if not (CLOUD / "tpus" / name).exists():
        sys.exit(f"ERROR: NOT_FOUND: {name}")
    return CLOUD / "tpus" / name


def homes(name, which):
    tpu = existing(name)
    if (state := json.loads((tpu / "node.json").read_text())["state"]) != "READY":
        sys.exit(f"ERROR: This TPU is {state}, so it cannot be used.")
    workers = sorted(tpu.glob("w*"))
    return workers if which == "all" else [workers[int(which)]]


def create(flags):
    tpu = CLOUD / "tpus" / flags.names[0]
    family, size = flags.accelerator_type.split("-")
    per_worker = {"v4": 8, "v5p": 8, "v5litepod": 4, "v6e": 4}[family]
    for worker in range(1 if int(size) <= 8 else int(size) // per_worker):
        (tpu / f"w{worker}").mkdir(parents=True)
    node = {
        "name": f"projects/p/locations/{flags.zone}/nodes/{tpu.name}",
        "state": "READY",
        "acceleratorType": flags.accelerator_type,
        "schedulingConfig.spot": "True" if flags.spot else "",
        "schedulingConfig.preemptible": "",
    }
    (tpu / "node.json").write_text(json.dumps(node))


def delete(flags):
    tpu = existing(flags.names[0])
    for pid in tpu.glob("w*/lljax-tpu/job/pid"):
        if not pid.with_name("exit").exists():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(int(pid.read_text()), signal.SIGKILL)
    shutil.rmtree(tpu.rename(CLOUD / f"deleted-{os.getpid()}"), ignore_errors=True)


def show(resource, flags):
    fields = re.fullmatch(r"csv\[no-heading\]\((.*)\)", flags.format)[1].split(",")
    print(",".join(resource[field] for field in fields))


def list_(flags):
    for path in sorted(CLOUD.glob("tpus/*/node.json")):
        node = json.loads(path.read_text())
        if f"/{flags.zone}/" in node["name"]:
            show(node, flags)


def scp(flags):
    *files, target = flags.names
    for home in homes(target.removesuffix(":"), flags.worker):
        for file in files:
            shutil.copy(file, home)


def ssh(flags):
    """As with ssh, the command gets a new environment and ends once its output is closed."""
    sessions = [
        subprocess.Popen(
            ["bash", "-c", flags.command],
            cwd=home,
            env={"HOME": str(home), "PATH": os.environ["PATH"], "CLOUD": str(CLOUD)},
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        for home in homes(flags.names[0], flags.worker)
    ]
    for session in reversed(sessions):
        print("SSH: Attempting to connect to a worker...", file=sys.stderr)
        for line in session.stdout:
            os.write(1, line)
        # Hang up on what has not left the session, before its id is freed.
        os.waitid(os.P_PID, session.pid, os.WEXITED | os.WNOWAIT)
        os.killpg(session.pid, signal.SIGHUP)
    sys.exit(max(session.wait() for session in sessions))


def request(flags):
    """Takes the states that it will go through, one at each listing, from `request-plans`."""
    plans = CLOUD / "request-plans"
    states, *rest = (plans.exists() and json.loads(plans.read_text())) or ["ACTIVE"]
    plans.write_text(json.dumps(rest))
    assert flags.node_id and flags.runtime_version
    with (CLOUD / "requests" / flags.names[0]).open("x") as file:
        json.dump({"flags": vars(flags), "states": states.split()}, file)


def list_requests(flags):
    for path in sorted(CLOUD.glob("requests/*")):
        asked, tpu = json.loads(path.read_text()), CLOUD / "tpus" / path.name
        state, _, error = asked["states"][0].partition(":")
        if state == "ACTIVE" and not asked.get("granted"):
            asked["granted"] = True
            create(argparse.Namespace(**asked["flags"]))
        elif state == "ACTIVE" and "PREEMPTED" in (tpu / "node.json").read_text():
            delete(argparse.Namespace(names=[path.name]))  # The request shows it only later.
            asked["states"] = ["ACTIVE", "SUSPENDING", "SUSPENDED"]
        asked["states"] = asked["states"][1:] or asked["states"]
        path.write_text(json.dumps(asked))
        fields = {
            "name": f"projects/p/locations/{flags.zone}/queuedResources/{path.name}",
            "tpu.nodeSpec[0].nodeId": asked["flags"]["node_id"],
            "state.state": state,
            "state.stateInitiator": "SERVICE" if state.startswith("SUSPEND") else "",
            "state.failedData.error.message": error,
        }
        show(fields, flags)


def delete_request(flags):
    if (CLOUD / "tpus" / flags.names[0]).exists():
        assert flags.force
        delete(flags)
    (CLOUD / "requests" / flags.names[0]).unlink()


WORKERS = ["--worker=", "--internal-ip"]
KIND = ["--accelerator-type=", "--spot", "--network="]
COMMANDS = {
    "tpu-vm create": (create, [*KIND, "--version="]),
    "tpu-vm delete": (delete, []),
    "tpu-vm list": (list_, ["--format="]),
    "tpu-vm scp": (scp, [*WORKERS, "--scp-flag="]),
    "tpu-vm ssh": (ssh, [*WORKERS, "--ssh-flag=", "--command="]),
    "queued-resources create": (request, [*KIND, "--node-id=", "--runtime-version="]),
    "queued-resources delete": (delete_request, ["--force"]),
    "queued-resources list": (list_requests, ["--format="]),
}

if __name__ == "__main__":
    if sys.argv[1:3] == ["storage", "ls"]:
        is_there = Path(sys.argv[3].replace("gs://", f"{CLOUD}/buckets/")).is_dir()
        sys.exit(0 if is_there else "ERROR: One or more URLs matched no objects.")
    with (CLOUD / "calls").open("a") as calls:
        calls.write(json.dumps(sys.argv[1:]) + "\n")
    assert sys.argv[1:3] == ["compute", "tpus"], sys.argv
    action, known = COMMANDS[" ".join(sys.argv[3:5])]
    flags = parse(sys.argv[5:], known)
    if action is not list_requests:
        raise_fault(sys.argv[4])
    action(flags)

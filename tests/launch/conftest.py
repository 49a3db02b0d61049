import json
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SCRIPT = HERE.parents[1] / "launch/tpu.sh"
# All that is on PATH besides the fakes, so that no test can reach a real gcloud or installer.
PROGRAMS = "bash cat cksum cp cut date dirname flock grep gzip mkdir mktemp rm sed setsid sleep"
PROGRAMS += " sort ssh-keygen tail tar touch true"
TIMEOUT = 60


class Cloud:
    """A fake Google Cloud, and a user who runs launch/tpu.sh against it from the folder `desk`."""

    def __init__(self, folder, keys):
        self.folder, self.desk = folder, folder / "my desk"
        for name in ("bin", "tools", "tpus", "requests", "tmp", "my desk"):
            (folder / name).mkdir()
        self.key = shutil.copytree(keys, self.desk / ".ssh") / "google_compute_engine"
        for name in ("calls", "events", "faults"):
            (folder / name).touch()
        for program in PROGRAMS.split():
            (folder / "bin" / program).symlink_to(shutil.which(program))
        self._write_program("bin/hostname", 'echo "host-${HOME##*/}"')
        # An agent that holds what the file `agent` lists.
        agent = (
            'cd "$CLOUD"; if [ "$1" = -l ]; then cat agent; else ssh-keygen -lf "$1" >>agent; fi'
        )
        self._write_program("bin/ssh-add", agent)
        self._write_fake("bin/gcloud", "fake_gcloud.py")
        for path in ("bin/curl", "bin/python3", "tools/uv", "tools/python"):
            self._write_fake(path, "fake_tools.py", Path(path).name)
        self._processes = []

    def _write_program(self, path, line):
        (self.folder / path).write_text(f"#!/bin/sh\n{line}\n")
        (self.folder / path).chmod(0o755)

    def _write_fake(self, path, script, *words):
        command = shlex.join([sys.executable, "-IS", str(HERE / script), *words])
        self._write_program(path, f'exec {command} "$@"')

    def use_real_curl(self, address):
        """In place of the fake, which finds everything. It may start only from `address`."""
        guard = f'case "$*" in *" {address}/"*) ;; *) exit 99 ;; esac'
        self._write_program("bin/curl", f'{guard}; exec {shutil.which("curl")} "$@"')

    def spawn(self, *words):
        return self._spawn(SCRIPT, "--poll=0.05", *words)

    def spawn_gcloud(self, *words):
        return self._spawn(self.folder / "bin/gcloud", *words)

    def _spawn(self, *command):
        process = subprocess.Popen(
            command,
            cwd=self.desk,
            env={
                "PATH": self.folder / "bin",
                "HOME": self.desk,
                "TMPDIR": self.folder / "tmp",
                "CLOUD": self.folder,
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._processes.append(process)
        return process

    def finish(self, process, status=0):
        """Checks a command's exit status, and returns its output."""
        output = process.communicate(timeout=TIMEOUT)[0]
        assert process.returncode == status, output
        return output

    def launch(self, *words, status=0):
        return self.finish(self.spawn(*words), status)

    def plan(self, phase, *acts_by_worker):
        for worker, acts in enumerate(acts_by_worker):
            (self.folder / f"plan-{phase}-w{worker}").write_text(acts)

    def fail_calls(self, *faults):
        (self.folder / "faults.new").write_text("".join(f"{fault}\n" for fault in faults))
        (self.folder / "faults.new").replace(self.folder / "faults")

    def plan_requests(self, *states):
        """What each request for a queued TPU goes through, in turn. The default is ACTIVE."""
        (self.folder / "request-plans").write_text(json.dumps(states))

    def release(self):
        (self.folder / "release").touch()

    def calls(self, *verbs):
        return [call for call in self._read("calls") if not verbs or call[3] in verbs]

    def requests(self):
        return sorted(path.name for path in (self.folder / "requests").iterdir())

    def events(self, *kinds):
        return [event for event in self._read("events") if event["what"] in kinds]

    def tpus(self):
        return sorted(path.name for path in (self.folder / "tpus").iterdir())

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def wait_for_watcher(self):
        """Returns once a watcher has looked at a job that is training."""
        self.wait_until(lambda: self.events("train"))
        looks = len(self.calls("ssh"))
        self.wait_until(lambda: len(self.calls("ssh")) > looks + 1)

    def _read(self, name):
        return [json.loads(line) for line in (self.folder / name).read_text().split("\n")[:-1]]

    def close(self):
        self.release()
        for process in self._processes:
            process.kill()
            process.wait()
            process.stdout.close()


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    if not shutil.which("ssh-keygen"):
        pytest.skip("the launcher needs OpenSSH's ssh-keygen")
    key = tmp_path_factory.mktemp("keys") / "google_compute_engine"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    return key.parent


@pytest.fixture
def cloud(tmp_path, keys):
    if sys.platform != "linux":
        pytest.skip("the fake workers need Linux's flock and setsid")
    cloud = Cloud(tmp_path, keys)
    yield cloud
    cloud.close()

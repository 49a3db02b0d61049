import os
import subprocess
import sys

import pytest

SHOW = """
import os
from lljax import process
process.set_up()
print(*(os.environ.get(f"JAX_COMPILATION_CACHE_{name}") for name in ("DIR", "MAX_SIZE")))
"""


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, f"cache/lljax/xla {2**31}"),
        ({"JAX_COMPILATION_CACHE_DIR": "/own"}, "/own None"),
        ({"JAX_COMPILATION_CACHE_MAX_SIZE": "5"}, "cache/lljax/xla 5"),
    ],
)
def test_only_our_own_compilation_cache_is_capped_and_closed(tmp_path, given, expected):
    others = {name: value for name, value in os.environ.items() if "COMPILATION" not in name}
    env = others | {"XDG_CACHE_HOME": "cache"} | given
    (ours := tmp_path / "cache/lljax/xla").mkdir(parents=True)
    ours.chmod(0o755)
    shown = subprocess.check_output([sys.executable, "-c", SHOW], env=env, text=True, cwd=tmp_path)
    assert shown.strip() == expected
    assert ours.stat().st_mode & 0o777 == (0o700 if "lljax" in expected else 0o755)


@pytest.mark.parametrize("own", [False, True])
def test_a_run_in_a_bucket_keeps_its_compiled_programs_there(tmp_path, start_python, own):
    """A folder stands in for the bucket, and each process has a home of its own."""
    program = """
import os, sys
if sys.argv[1] == "False":
    del os.environ["JAX_COMPILATION_CACHE_DIR"], os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"]
from lljax import process
process.set_up()
import jax
jax.jit(lambda x: x + 1)(1)  # The local cache is open by now.
process.keep_programs_in("bucket")
jax.monitoring.register_event_listener(lambda name, **_: print(name))
jax.jit(lambda x: x * 3)(1)
"""
    outputs = []
    for worker in ("first", "second"):
        home = str(tmp_path / worker)
        process = start_python(
            "-c", program, own, XDG_CACHE_HOME=home, JAX_COMPILATION_CACHE_DIR=home
        )
        assert process.wait() == 0, process.output()
        outputs.append(process.output())
    assert ["cache_hits" in each for each in outputs] == [False, not own]
    assert not (tmp_path / "bucket/.lockfile").exists()


@pytest.mark.parametrize(
    "command", [["report", "run"], ["export", "run", "--format=t5x", "--out=out"]]
)
def test_commands_that_need_no_accelerator_open_none(start_python, command):
    program = """
import contextlib, os, sys
os.environ["JAX_PLATFORMS"] = "absent"
from lljax.cli import main
with contextlib.suppress(SystemExit):
    main(sys.argv[1:])
import jax
jax.devices()
"""
    process = start_python("-c", program, *command)
    assert process.wait() == 0, process.output()


def test_a_platform_that_is_not_there_is_a_short_error(start_python):
    program = """
import os
os.environ["JAX_PLATFORMS"] = "absent"
from lljax.train import main
main(["--gin_file=missing.gin"])
"""
    process = start_python("-c", program)
    assert process.wait() == 2
    assert "Check JAX_PLATFORMS" in process.output() and "Traceback" not in process.output()

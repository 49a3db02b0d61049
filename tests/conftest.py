import gc
import itertools
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

# Keep TensorFlow Datasets and libtpu away from cloud metadata servers.
os.environ.update(NO_GCE_CHECK="true", TPU_SKIP_MDS_QUERY="1", TF_CPP_MIN_LOG_LEVEL="3")
# Tests, and the processes that they start, compile many programs alike.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".xla_cache"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", "-1")
# Tiny models spend most of their time in LLVM. `XLA_FLAGS= make test` compiles as a real run does.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_opt_preset=FAST_COMPILE --xla_cpu_parallel_codegen_split_count=1"
    + " --xla_cpu_use_fusion_emitters=false"
    * version("jax").startswith("0.10."),
)
# A worker holds millions of objects once it has imported every test, and tracing makes more.
gc.set_threshold(100_000, 50, 1000)
_tests = itertools.count()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The longest files go first, so that the workers end together."""
    for item in items:
        if {"start_python", "shared_data"} & {*item.fixturenames}:
            item.add_marker("slow")
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="session", autouse=True)
def _leave_the_process_alone():
    """A command that runs inside a test would set up logging and the allocator for all after it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lljax.process.set_up", lambda **_: None)
        yield


@pytest.fixture(scope="session", autouse=True)
def _keep_more_compiled_steps():
    """Many tests train the same tiny models, and tracing a step takes longer than running it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lljax.training.stepper._MOST_COMPILED", 100)
        yield


@pytest.fixture(autouse=True)
def _stay_within_the_memory_maps():
    """Compiled programs can use up the 65,530 maps that Linux allows, and then XLA aborts."""
    maps = Path("/proc/self/maps")
    if next(_tests) % 5 == 0 and maps.exists() and maps.read_bytes().count(b"\n") > 40_000:
        from jax import clear_caches

        from lljax.training import stepper

        stepper._compiled.clear()
        clear_caches()
        gc.collect()


@pytest.fixture
def without_drawing(monkeypatch):
    """A page's charts are made but not rendered, which takes longer than a tiny run does."""
    monkeypatch.setattr("lljax.report.charts.Chart.svg", lambda _: "<svg></svg>")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets that LLJAX_TEST_DATA names."""
    if not os.environ.get("LLJAX_TEST_DATA"):
        pytest.skip("LLJAX_TEST_DATA is not set")
    return Path(os.environ["LLJAX_TEST_DATA"]) / "data"


@pytest.fixture(scope="session")
def tiny_encoder():
    """A random sentence encoder of one layer, which reads 14 letters."""
    return str(Path(__file__).parent / "stored" / "encoder")


@pytest.fixture
def start_python(tmp_path):
    """Starts Python on simulated CPU devices, with its output in a file that `.output` reads."""
    started = []

    def start(*arguments, devices=1, **variables):
        log = tmp_path / f"output_{len(started)}"
        variables |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        with log.open("w") as file:
            process = subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                env=os.environ | variables,
                cwd=tmp_path,
                stdout=file,
                stderr=subprocess.STDOUT,
            )
        process.output = lambda: log.read_text("utf-8")
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()

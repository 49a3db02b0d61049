"""What a run says when JAX has fallen back on the CPU."""

import importlib.util
import sys

import jax
import pytest

from lljax.errors import UserError
from lljax.training import Run, devices

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="JAX has CUDA on Linux only")


@pytest.fixture
def beside_a_gpu(tmp_path, monkeypatch):
    """NVIDIA's tool is on the path, no platform is chosen, and JAX has no plugin."""
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if "cuda" in n else find(n))
    jax.devices()
    chosen = jax.config.jax_platforms
    jax.config.update("jax_platforms", None)
    yield
    jax.config.update("jax_platforms", chosen)


def test_a_gpu_without_the_plugin_is_told_to_install_cuda(beside_a_gpu):
    with pytest.raises(UserError, match=r"NVIDIA GPU.*\[cuda\]") as refusal:
        devices.require_accelerator()
    assert "[tpu]" not in str(refusal.value)


@pytest.mark.parametrize(("platforms", "warnings"), [(None, 1), ("cpu", 0)])
def test_a_run_says_once_that_it_leaves_a_gpu_unused(
    beside_a_gpu, tmp_path, caplog, platforms, warnings
):
    jax.config.update("jax_platforms", platforms)
    devices.warn_of_unused_gpu.cache_clear()
    for name in "ab":
        with Run(tmp_path / name):
            pass
    assert caplog.text.count("runs on the CPU") == caplog.text.count("[cuda]") == warnings

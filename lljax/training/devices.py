"""The devices that a run finds."""

import functools
import importlib.util
import logging
import os
import shutil
import sys

import jax

from lljax.errors import require

logger = logging.getLogger(__name__)

# A chip's peak in dense bfloat16, at which a TPU also takes float32 products.
TERAFLOPS = {
    "TPU v4": 275,
    **dict.fromkeys(("TPU v5e", "TPU v5 lite"), 197),
    **dict.fromkeys(("TPU v5p", "TPU v5"), 459),
    **dict.fromkeys(("TPU v6e", "TPU v6 lite"), 918),
    **dict.fromkeys(("NVIDIA A100-SXM4-40GB", "NVIDIA A100-SXM4-80GB"), 312),
    **dict.fromkeys(("NVIDIA H100 80GB HBM3", "NVIDIA H200"), 989),
}


def peak_flops(mesh: jax.sharding.Mesh) -> float | None:
    """What all its devices can do in a second, where that is known."""
    each = TERAFLOPS.get(mesh.devices.flat[0].device_kind)
    return each and each * 1e12 * mesh.size


def summary() -> str:
    """Such as "8 x TPU v4, on 2 hosts"."""
    hosts = jax.process_count()
    kind = jax.devices()[0].device_kind.replace("cpu", "CPU")
    return f"{jax.device_count()} x {kind}, on {hosts} host{'s' * (hosts > 1)}"


def require_accelerator() -> None:
    """Refuses a CPU that JAX fell back on, and that the user did not choose."""
    fix = _gpu_fix() or (
        "libtpu is installed, but found no chip. Run this on a TPU VM, as docs/launch.md shows."
        if importlib.util.find_spec("libtpu")
        else "On a TPU VM, run in lljax's folder: pip install --constraint constraints.txt '.[tpu]'"
    )
    require(
        not _fell_back_on_cpu(),
        "This config is meant for a TPU or a GPU, and JAX finds only a CPU.\n"
        f"  {fix}\n"
        "  For a dry run here, add --gin_file=smoke.gin.\n"
        "  To train on the CPU all the same, set JAX_PLATFORMS=cpu.",
    )


@functools.cache  # So that a sweep says it once.
def warn_of_unused_gpu() -> None:
    if _fell_back_on_cpu() and (fix := _gpu_fix()):
        logger.warning("This runs on the CPU. %s", fix)


def _fell_back_on_cpu() -> bool:
    is_chosen = (jax.config.jax_platforms or "").partition(",")[0] == "cpu"  # type: ignore[attr-defined]
    return not is_chosen and jax.default_backend() == "cpu"


def _gpu_fix() -> str | None:
    """Why JAX does not use this machine's NVIDIA GPU, or None if there is no sign of one."""
    if not (os.path.exists("/dev/nvidiactl") or shutil.which("nvidia-smi")):
        return None
    if sys.platform != "linux":
        return "There is an NVIDIA GPU, which JAX can use only on Linux. On Windows, use WSL 2."
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides the NVIDIA GPU. Unset it to use the GPU."
    if any(importlib.util.find_spec(f"jax_cuda{version}_plugin") for version in (12, 13)):
        return (
            "JAX's CUDA plugin is installed, but did not open the NVIDIA GPU. Check the driver "
            "with nvidia-smi. With JAX_PLATFORMS=cuda, JAX gives its own reason."
        )
    return (
        "There is an NVIDIA GPU, but JAX's CUDA plugin is not installed. To use the GPU, run in "
        "lljax's folder: pip install --constraint constraints.txt '.[cuda]'"
    )

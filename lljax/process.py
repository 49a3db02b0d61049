"""Settings of the whole process, which only an entry point may make."""

import contextlib
import ctypes
import gc
import logging
import os
import platform
from pathlib import Path

from lljax.errors import TransientError, UserError, harmless, reason

# With these, libtpu asks no metadata server where it is, and does not complain of not knowing.
WITHOUT_TPU = {
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v4-8",
    "TPU_WORKER_HOSTNAMES": "localhost",
}


class _Terminal(logging.StreamHandler):
    def format(self, record: logging.LogRecord) -> str:
        return harmless(super().format(record))


def set_up(cache_all: bool = False) -> None:
    """Quietens the libraries and keeps compiled programs. Call it before JAX is imported.

    A variable that the user has set is left alone.

    Args:
        cache_all: Whether to keep even programs that compile quickly. A search waits for several.
    """
    defaults = {
        "GCS_STAT_CACHE_MAX_AGE": "0",  # With EPATH_USE_TF=1, a host must see another's writes.
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "TF_ENABLE_ONEDNN_OPTS": "0",
        "HF_HUB_VERBOSITY": "error",
        "HF_HUB_DISABLE_PROGRESS_BARS": "0" if os.isatty(2) else "1",
        "TRANSFORMERS_VERBOSITY": "error",
    }
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:  # A cap would evict the user's own entries.
        defaults["JAX_COMPILATION_CACHE_DIR"] = _local_cache()
        defaults["JAX_COMPILATION_CACHE_MAX_SIZE"] = str(2 * 2**30)
    if cache_all:
        defaults["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    if not _has_tpu():
        defaults |= WITHOUT_TPU
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    if os.environ["JAX_COMPILATION_CACHE_DIR"] == _local_cache():
        _close_local_cache()

    _keep_freed_memory()
    gc.set_threshold(20_000)  # Importing and tracing make millions of objects, and little garbage.

    # With a handler on the root, no library installs its own, and their chatter goes nowhere.
    logging.getLogger().addHandler(logging.NullHandler())
    logger = logging.getLogger("lljax")
    if not logger.handlers:
        logger.addHandler(_Terminal())
        logger.setLevel(logging.INFO)
        logger.propagate = False


def use_cpu_only() -> None:
    """Opens no accelerator, which a run beside this may hold. Call it before JAX is imported."""
    os.environ["JAX_PLATFORMS"] = "cpu"


def open_devices() -> None:
    """Starts JAX's backend, with a short error if that fails."""
    import jax

    try:
        jax.devices()
    except (
        RuntimeError,
        AssertionError,
    ) as error:  # The second: no platform that was named exists.
        fault = f"JAX cannot open its devices ({reason(error)})."
        if _has_tpu():
            raise TransientError(f"{fault} Another process may still hold the TPU.") from None
        raise UserError(
            f"{fault} Check JAX_PLATFORMS, and that JAX's plugin is installed: lljax's extra "
            "[cuda] for an NVIDIA GPU, or [tpu] for a TPU."
        ) from None


def keep_programs_in(folder: str) -> None:
    """Moves the compilation cache to a bucket, unless the user has chosen its place."""
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    if os.environ.get("JAX_COMPILATION_CACHE_DIR") == _local_cache():
        # A cap needs a lock file, which JAX cannot make in a bucket.
        jax.config.update("jax_compilation_cache_max_size", -1)
        compilation_cache.set_cache_dir(folder)
        compilation_cache.reset_cache()


def join_hosts(coordinator: str | None, count: int | None, index: int | None) -> None:
    """Makes the devices of all hosts JAX's. A TPU slice needs none of the arguments."""
    import jax

    # The service would take over SIGTERM, on which the training loop saves a checkpoint.
    jax.config.update("jax_enable_preemption_service", False)
    detection = "deactivate" if coordinator else None
    try:
        jax.distributed.initialize(coordinator, count, index, cluster_detection_method=detection)
    except ValueError as error:
        raise UserError(
            f"Cannot join the other hosts ({reason(error)}). --multiprocess is for a TPU slice. "
            "Elsewhere, give --coordinator_address, --process_count and --process_index."
        ) from None


def _local_cache() -> str:
    return str(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lljax" / "xla")


def _close_local_cache() -> None:
    """A compiled program holds the arrays that its function closed over, which may be private."""
    from lljax.store.files import make_private

    with contextlib.suppress(OSError):  # JAX does without a cache that it cannot write.
        make_private(_local_cache())


def _has_tpu() -> bool:
    return any([*Path("/dev").glob("accel[0-9]*"), *Path("/dev/vfio").glob("[0-9]*")])


def _keep_freed_memory() -> None:
    """Has glibc reuse blocks of up to 32 MB.

    XLA's matrix products on a CPU allocate scratch space in every call. By default glibc returns
    it to the kernel in between, and faulting it back in costs up to a fifth of a step.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3  # The options of mallopt(3).
        for option, megabytes in ((trim_threshold, 256), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(option, megabytes * 2**20)

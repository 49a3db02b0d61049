"""Settings that affect the whole process. Only an entry point may change them."""

import contextlib
import ctypes
import gc
import logging
import os
import platform
from pathlib import Path

from lljax.errors import TransientError, UserError, harmless, reason

# On a machine with no TPU, these variables stop libtpu from querying the cloud's metadata server,
# and from warning that it got no answer.
WITHOUT_TPU = {
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v4-8",
    "TPU_WORKER_HOSTNAMES": "localhost",
}


class _TerminalHandler(logging.StreamHandler):
    """A log handler that replaces the characters which a terminal would act on."""

    def format(self, record: logging.LogRecord) -> str:
        return harmless(super().format(record))


def set_up(cache_all: bool = False) -> None:
    """Silences the libraries and turns on JAX's compilation cache. Call it before importing JAX.

    An environment variable that the user has set is left alone.

    Args:
        cache_all: Whether to cache even the programs that compile quickly. A search from the shell
            would otherwise wait for several of them each time.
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
        _make_local_cache_private()

    _keep_freed_memory()
    gc.set_threshold(20_000)  # Importing and tracing make millions of objects, and little garbage.

    # Once the root logger has a handler, no library installs its own, so their logs are dropped.
    logging.getLogger().addHandler(logging.NullHandler())
    logger = logging.getLogger("lljax")
    if not logger.handlers:
        logger.addHandler(_TerminalHandler())
        logger.setLevel(logging.INFO)
        logger.propagate = False


def use_cpu_only() -> None:
    """Keeps JAX off the accelerator, which another run may hold. Call it before importing JAX."""
    os.environ["JAX_PLATFORMS"] = "cpu"


def open_devices() -> None:
    """Starts JAX's backend, and turns a failure into a short error that names the fix."""
    import jax

    try:
        jax.devices()
    except (RuntimeError, AssertionError) as error:
        # JAX raises the AssertionError if none of the platforms in JAX_PLATFORMS exists.
        fault = f"JAX cannot open its devices ({reason(error)})."
        if _has_tpu():
            raise TransientError(f"{fault} Another process may still hold the TPU.") from None
        raise UserError(
            f"{fault} Check JAX_PLATFORMS, and that JAX's plugin is installed: lljax's extra "
            "[cuda] for an NVIDIA GPU, or [tpu] for a TPU."
        ) from None


def keep_programs_in(folder: str) -> None:
    """Moves the compilation cache to a folder in a bucket, unless the user has chosen its place."""
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    if os.environ.get("JAX_COMPILATION_CACHE_DIR") == _local_cache():
        # A size limit needs a lock file, which JAX cannot make in a bucket.
        jax.config.update("jax_compilation_cache_max_size", -1)
        compilation_cache.set_cache_dir(folder)
        compilation_cache.reset_cache()


def join_hosts(coordinator: str | None, count: int | None, index: int | None) -> None:
    """Connects this process to the other hosts, and opens the devices of all of them.

    On a TPU slice, JAX detects all three arguments, and they can be None.

    Args:
        coordinator: The address of host 0, as HOST:PORT.
        count: The number of hosts.
        index: This host's number, counted from 0.
    """
    import jax

    # The preemption service would take over SIGTERM, on which the training loop saves a checkpoint.
    jax.config.update("jax_enable_preemption_service", False)
    detection = "deactivate" if coordinator else None
    try:
        jax.distributed.initialize(coordinator, count, index, cluster_detection_method=detection)
    except ValueError as error:
        raise UserError(
            f"Cannot join the other hosts ({reason(error)}). --multiprocess is for a TPU slice. "
            "Elsewhere, give --coordinator_address, --process_count and --process_index."
        ) from None
    open_devices()
    if jax.default_backend() == "cpu":
        # Only host 0 writes programs to the cache. With JAX 0.12, hosts then wait for each other
        # for ever in a step that one has read from there and another has compiled.
        jax.config.update("jax_enable_compilation_cache", False)


def _local_cache() -> str:
    return str(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lljax" / "xla")


def _make_local_cache_private() -> None:
    """Closes the cache to other users, since compiled programs can embed the user's arrays."""
    from lljax.store.files import make_private

    with contextlib.suppress(OSError):  # JAX does without a cache that it cannot write.
        make_private(_local_cache())


def _has_tpu() -> bool:
    return any([*Path("/dev").glob("accel[0-9]*"), *Path("/dev/vfio").glob("[0-9]*")])


def _keep_freed_memory() -> None:
    """Makes glibc keep freed blocks of up to 32 MB for reuse.

    XLA's matrix products on a CPU allocate scratch space in every call. By default glibc returns
    it to the kernel in between, and faulting it back in costs up to a fifth of a step.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt  # The options' numbers are those of malloc.h.
        mallopt(-1, 256 * 2**20)  # M_TRIM_THRESHOLD
        mallopt(-2, 64 * 2**20)  # M_TOP_PAD
        mallopt(-3, 32 * 2**20)  # M_MMAP_THRESHOLD

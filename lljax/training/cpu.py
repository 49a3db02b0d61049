"""What XLA is told when it compiles for a CPU."""

import functools
from pathlib import Path
from typing import Any

from lljax.models.layers.binding import QUICK_COMPILE


def compiler_options(mesh: Any, quick: bool = False) -> dict[str, Any] | None:
    if mesh.devices.flat[0].platform != "cpu":
        return None
    # The default schedule holds up to half as many activations again.
    options = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
    if _is_early_avx512():  # XLA's older matrix products are a quarter faster there.
        options["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_REDUCE"
    return options | QUICK_COMPILE if quick else options


@functools.cache
def _is_early_avx512() -> bool:
    """Whether this is a Xeon from Skylake to Ice Lake: it has AVX-512, but no bfloat16 units."""
    path = Path("/proc/cpuinfo")
    flags = path.read_text().split() if path.exists() else []
    return "avx512f" in flags and "avx512_bf16" not in flags

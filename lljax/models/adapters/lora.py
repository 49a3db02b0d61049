"""Low-rank adaptation (Hu et al., LoRA, 2022) of any nested dict of parameters."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from flax import traverse_util

from lljax.errors import UserError, require, require_positive
from lljax.models import trees


@dataclass(frozen=True)
class Lora:
    """Trains W + A B in place of each chosen matrix W, which stays as it is.

    Attributes:
        rank: The rank of each adapter, which is the number of columns of A.
        pattern: Chooses the matrices by path. The default suits every packaged transformer.

    Example:
        >>> import numpy as np
        >>> from lljax.models import Lora, with_lora
        >>> params = {"query": {"kernel": np.ones((64, 64))}}
        >>> adapters = Lora(rank=4).init(params)
        >>> with_lora(params, adapters)["query"]["kernel"].sum().item()
        4096.0
    """

    rank: int = 32
    pattern: str = r"(query|value)/kernel$"

    def __post_init__(self) -> None:
        require_positive(self, "rank")
        try:
            re.compile(self.pattern)
        except re.error as error:
            raise UserError(f"Lora.pattern is not a regular expression: {error}.") from None

    def init(self, params: dict[str, Any], seed: int = 0) -> dict[str, Any]:
        """Returns adapters that change nothing yet, under the paths of their matrices."""
        generator, adapters = np.random.default_rng(seed), {}
        for path, matrix in sorted(traverse_util.flatten_dict(params).items()):
            if matrix.ndim == 2 and re.search(self.pattern, "/".join(path)):
                inputs, outputs = matrix.shape
                down = generator.uniform(-1, 1, (inputs, self.rank)) * inputs**-0.5
                adapters[*path, "down"] = down.astype(np.float32)
                adapters[*path, "up"] = np.zeros((self.rank, outputs), np.float32)
        require(
            adapters,
            f"Lora.pattern, {self.pattern!r}, matches no matrix of the model. To adapt every "
            "matrix, as an MLP needs, set it to 'kernel'.",
        )
        return traverse_util.unflatten_dict(adapters)


def with_lora(params: dict[str, Any], adapters: dict[str, Any]) -> dict[str, Any]:
    """Merges adapters into their matrices. In a jitted function, no copy outlasts the call.

    Args:
        params: Any nested dict of parameters.
        adapters: What `Lora.init` returned for those parameters, trained or not.

    Returns:
        A dict like `params`, with W + A B in place of each adapted matrix W.

    Example:
        >>> import numpy as np
        >>> from lljax.models import with_lora
        >>> adapters = {"kernel": {"down": np.ones((2, 1)), "up": np.ones((1, 2))}}
        >>> with_lora({"kernel": np.eye(2)}, adapters)["kernel"].tolist()
        [[2.0, 1.0], [1.0, 2.0]]
    """
    flat, factors = traverse_util.flatten_dict(params), traverse_util.flatten_dict(adapters)
    for path in dict.fromkeys(path[:-1] for path in factors):
        flat[path] = flat[path] + factors[*path, "down"] @ factors[*path, "up"]
    return traverse_util.unflatten_dict(flat)


def with_adapters(
    params: dict[str, Any], adapters: dict[str, Any] | None, in_layer: str | None
) -> dict[str, Any]:
    """Returns a network's parameters as `bind` takes them, with its adapters at work.

    Args:
        params: The network's own parameters.
        adapters: What `Lora.init` returned for them, or None.
        in_layer: A pattern for the kernels whose layers apply an adapter themselves, which spares
            the gradient of the whole kernel. The other adapters are merged.
    """
    if not adapters:
        return params
    if not in_layer:
        return with_lora(params, adapters)
    apart, rest = trees.split(adapters, lambda path: bool(re.match(in_layer, path)))
    return with_lora(params, rest) | {"lora": apart}

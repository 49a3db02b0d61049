"""How long a fit lasts, and how its learning rate moves."""

from dataclasses import dataclass

from lljax.errors import require, require_positive


@dataclass(frozen=True)
class Budget:
    """A fit's length and schedule.

    Attributes:
        steps: The number of updates.
        warmup: The share of the steps over which the learning rate rises linearly from zero.
        decay: Whether the learning rate then falls linearly to zero, or stays.
        eval_every: Steps between scorings on dev data. The best-scoring parameters are kept, and
            of equals the latest. With None, the last step's are kept unscored.
        rate: A factor on the optimizer's learning rate, for this fit alone.

    Example:
        >>> from lljax.training import Budget
        >>> [Budget(4, warmup=0.5, decay=True).rate_factor(step) for step in range(4)]
        [0.5, 1.0, 1.0, 0.5]
    """

    steps: int
    warmup: float = 0.0
    decay: bool = False
    eval_every: int | None = None
    rate: float = 1.0

    def __post_init__(self) -> None:
        require(self.steps >= 0, f"A number of steps cannot be negative, but one is {self.steps}.")
        require(0 <= self.warmup <= 1, f"warmup is a share of the steps, not {self.warmup}.")
        require_positive(self, "eval_every", "rate")

    def rate_factor(self, step: int) -> float:
        """Returns the factor on the learning rate at `step`, counted from 0."""
        warmup_steps = round(self.warmup * self.steps)
        if step < warmup_steps:
            return self.rate * (step + 1) / warmup_steps
        left = (self.steps - step) / (self.steps - warmup_steps)
        return self.rate * (left if self.decay else 1.0)

    def evaluates_after(self, steps_done: int) -> bool:
        if self.eval_every is None:
            return False
        return steps_done % self.eval_every == 0 or steps_done == self.steps


def share(of: int, fraction: float) -> int:
    """Returns a share of a number of steps, rounded, and at least one.

    Args:
        of: The number of steps.
        fraction: The share of them to take.

    Example:
        >>> from lljax.training import share
        >>> share(1000, 0.05), share(4, 0.05)
        (50, 1)
    """
    return max(1, round(of * fraction))

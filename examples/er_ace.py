"""ER-ACE (Caccia et al. 2022): online replay whose loss on new examples spares the old classes."""

from dataclasses import dataclass

import gin
import jax

from lljax import Method
from lljax.memory import MemoryPolicy, Reservoir


@gin.register
@dataclass(frozen=True)
class ErAce(Method):
    """A new example competes only with the classes of its own batch, and a replayed one with all.

    So new classes do not push the old ones' features away before they are learnt themselves.
    """

    memory: MemoryPolicy = Reservoir(200)  # noqa: RUF009  (it is frozen)
    needs = ("classes", "rows")

    def configure(self, stage, fit, state):
        # Each batch is written to the memory as soon as it is trained on, so the current task's
        # classes are replayed too. That is how they learn to compete with the old ones.
        fit = fit.add_replay(stage.online_memory(self.memory, state))
        return fit.wrap_loss("ace", self.among_own_classes) if stage.index else fit

    def among_own_classes(self, loss, params, batch):
        outputs = batch["class_mask"].shape[-1]
        counts = jax.nn.one_hot(batch["labels"], outputs).sum(0)
        is_present = jax.lax.psum(counts, "data") > 0  # "data" is the axis of the devices.
        return loss(params, batch | {"class_mask": batch["class_mask"] & is_present})

    def consolidate(self, stage, model, state):
        return stage.remember(self.memory, state)

"""The one training loop."""

import logging
import math
import threading
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from lljax.errors import UserError
from lljax.training import hosts, termination, trees
from lljax.training.budget import Budget
from lljax.training.checkpoints import Checkpoints, Progress
from lljax.training.fit import Fit
from lljax.training.logs import PhaseLog
from lljax.training.partitioning import Partitioner
from lljax.training.stepper import Stepper, Stretch
from lljax.training.trees import Params

logger = logging.getLogger(__name__)


@jax.jit
def _all_finite(tree: Any) -> jax.Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


def run_fit(
    fit: Fit,
    budget: Budget,
    partitioner: Partitioner,
    checkpoints: Checkpoints,
    log: PhaseLog,
    bar: tqdm,
    stop: threading.Event,
    log_every: int,
    checkpoint_seconds: float,
) -> Params:
    """Trains from the latest checkpoint to the budget's end. Returns the selected parameters.

    Once `stop` is set on any host, it saves a checkpoint and ends the process.
    """
    stepper = Stepper(fit, partitioner)
    progress = checkpoints.progress()
    if progress.step:
        stepper.state = checkpoints.restore(progress.step, stepper.shardings)

    pauses = fit.interlude.pauses if fit.interlude else ()

    def stretch_from(step: int) -> Stretch | None:
        """The steps up to the next at which the host has something to do."""
        stops = [step - step % every + every for every in (log_every, budget.eval_every) if every]
        stops += [later for later in range(step + 1, step + fit.stretch) if later in pauses]
        steps = range(step, min(budget.steps, *stops))
        return stepper.prepare(steps, budget.rate_factor) if steps else None

    losses: list[float] = []
    saved_at = logged_at = time.monotonic()
    stepper.pause(progress.step)
    stretch = stretch_from(progress.step)
    while stretch:
        pending, steps = stepper.advance(stretch), stretch.steps
        step = steps.stop
        stretch = None if step in pauses else stretch_from(step)  # While the devices work.
        for index, loss in zip(steps, np.asarray(pending).tolist(), strict=False):
            if not math.isfinite(loss):
                raise _diverged(fit, index + 1, checkpoints)
            losses.append(loss)
        bar.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)
        bar.update(len(steps))

        speed = len(losses) * fit.batches.batch_size / (time.monotonic() - logged_at)
        progress = progress._replace(step=step)
        scores = fit.observe(stepper.params) if budget.evaluates_after(step) else {}
        if fit.dev_score and budget.evaluates_after(step):
            scores["dev_score"] = score = fit.dev_score(stepper.params)
            if progress.best_score is None or score >= progress.best_score:
                progress = Progress(step, step, score)
        if scores or step % log_every == 0 or step == budget.steps:
            log.write(step, loss=float(np.mean(losses)), examples_per_second=speed, **scores)
            losses, logged_at = [], time.monotonic()

        due = time.monotonic() - saved_at >= checkpoint_seconds
        due, stopping = hosts.on_any(due, stop.is_set())
        ends = step == budget.steps
        saves = due or stopping or step == progress.best_step or (ends and fit.is_extensible)
        if (saves or ends) and not _all_finite(stepper.state):
            raise _diverged(fit, step, checkpoints)
        if saves:
            log.flush()
            checkpoints.save(stepper.state, progress)
            saved_at = time.monotonic()
        if stopping:
            logger.info("Told to stop. Step %d is saved, and the same command resumes.", step)
            raise SystemExit(termination.EXIT_STATUS)
        if step in pauses:  # After the checkpoint, so that a fit that resumes there does it once.
            stepper.pause(step)
            stretch = stretch_from(step)

    if progress.best_step is not None and progress.best_step != progress.step:
        stepper.state = checkpoints.restore(progress.best_step, stepper.shardings)
    carried = {"optimizer": trees.by_path(stepper.state.optimizer)} if fit.keeps_optimizer else {}
    return fit.finish(partitioner.fetch(stepper.params)) | partitioner.fetch(carried)


def _diverged(fit: Fit, step: int, checkpoints: Checkpoints) -> UserError:
    message = f"The loss or the parameters are not finite at step {step}. {fit.if_diverged}"
    if kept := checkpoints.progress().step:
        message += (
            f"\nThe last good checkpoint, of step {kept}, is kept in {checkpoints.folder}. "
            "Under another Budget.rate the fit goes on from there. For any other change, delete "
            "that folder."
        )
    return UserError(
        f"{message}\nIf a finished phase has the setting too, choose another MODEL_DIR, and set "
        "REUSE_DIR to this one."
    )

"""The one training loop."""

import logging
import math
import threading
import time
from collections import defaultdict
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from lljax.errors import Diverged
from lljax.models import trees
from lljax.models.trees import Params
from lljax.training import hosts, termination
from lljax.training.background import in_background
from lljax.training.checkpoints import Checkpoints, Progress
from lljax.training.fit import Fit
from lljax.training.logs import PhaseLog
from lljax.training.partitioning import Partitioner
from lljax.training.stepper import Call, Stepper

logger = logging.getLogger(__name__)

_FEWEST_ROWS, _MOST_STEPS_IN_A_ROW = 25, 100  # Of a fit's log, unless the user says otherwise.
_SHORT_CALL = 1.0  # Seconds. Behind a longer one, a queued call would delay the answer to SIGTERM.


def run_fit(
    fit: Fit,
    partitioner: Partitioner,
    checkpoints: Checkpoints,
    log: PhaseLog,
    bar: tqdm,
    stop: threading.Event,
    log_every: int | None,
    checkpoint_seconds: float,
) -> Params:
    """Trains from the latest checkpoint to the budget's end. Returns the selected parameters.

    Once `stop` is set on any host, it saves a checkpoint and ends the process.
    """
    stepper, budget, progress = Stepper(fit, partitioner), fit.budget, checkpoints.progress()
    if progress.step:
        checkpoints.restore(progress.step, stepper)
    row_every = log_every or min(max(budget.steps // _FEWEST_ROWS, 1), _MOST_STEPS_IN_A_ROW)

    def calls_back(step: int) -> bool:
        return bool(stepper.due_callbacks(step))

    def call_from(step: int) -> Call | None:
        """Prepares the steps up to the next at which the host has something to do."""
        stops = [step - step % every + every for every in (log_every, budget.eval_every) if every]
        stops += filter(calls_back, range(step + 1, step + fit.execution.steps_per_call))
        steps = range(step, min([budget.steps, *stops]))
        return stepper.prepare(steps) if steps else None

    def start(call: Call) -> tuple[dict[str, jax.Array], float | None]:
        log.before_call()
        return stepper.advance(call), stepper.least_seconds

    def is_due() -> bool:
        return time.monotonic() - saved_at >= checkpoint_seconds

    unlogged: dict[str, list[float]] = defaultdict(list)
    saved_at = started = time.monotonic()
    warm: tuple[int, float] | None = None  # The step and the time after the first call.
    prepared = in_background(fit.execution.prepare_scoring)
    stepper.call_back(progress.step)
    call, queued, seconds = call_from(progress.step), None, math.inf
    # Several hosts confer after each call, and penalties are taken of the state between two.
    may_queue = jax.process_count() == 1 and not fit.penalties
    while call:
        (pending, least_seconds), steps = queued or start(call), call.steps
        step = steps.stop
        call = None if calls_back(step) else call_from(step)  # While the devices work.
        needs_state = budget.evaluates_after(step) or is_due() or stop.is_set()
        queues = may_queue and seconds < _SHORT_CALL and not (needs_state or log.ends_trace)
        queued = start(call) if call and queues else None
        losses = {name: np.asarray(each).tolist() for name, each in pending.items()}
        seconds = (now := time.monotonic()) - started
        pace = {"examples_per_second": len(steps) * stepper.batch_size / seconds}
        if warm:
            pace["seconds_left"] = (budget.steps - step) * (now - warm[1]) / (step - warm[0])
        warm, shown = warm or (step, now), {}
        if least_seconds:
            pace["mfu"] = least_seconds / seconds
            shown["MFU"] = f"{pace['mfu']:.1%}"
        for done, loss in zip(steps, losses["loss"], strict=False):
            if not math.isfinite(loss):
                raise _diverged(fit, done + 1, checkpoints)
        bar.set_postfix({"loss": f"{loss:.3f}"} | shown, refresh=False)
        bar.update(len(steps))

        progress, ends = progress._replace(step=step), step == budget.steps
        if budget.evaluates_after(step):
            prepared.result()
        scores = fit.observe(stepper.params) if budget.evaluates_after(step) else {}
        if fit.dev_score and budget.evaluates_after(step):
            scores["dev_score"] = score = fit.dev_score(stepper.params)
            if progress.best_score is None or score >= progress.best_score:
                progress = Progress(step, step, score)
        for place, done in enumerate(range(steps.start + 1, step + 1)):
            for name, values in losses.items():
                unlogged[name].append(values[place])
            if done % row_every == 0 or (done == step and (scores or ends)):
                means = {name: sum(values) / len(values) for name, values in unlogged.items()}
                # The state that a penalty needs is at hand only between calls.
                means |= stepper.penalties() if step - done < row_every else {}
                log.write(done, **means, **pace, **scores if done == step else {})
                unlogged.clear()

        due, stopping, is_writing = hosts.on_any(is_due(), stop.is_set(), checkpoints.is_writing)
        if not is_writing:
            checkpoints.commit()
        if queued:  # The state is already that of a later step.
            started = now
            continue
        saves = (
            due or stopping or step == progress.best_step or (ends and fit.execution.is_extensible)
        )
        if (saves or ends) and not _all_finite(stepper.state):
            raise _diverged(fit, step, checkpoints)
        if saves:
            log.flush()
            checkpoints.save(stepper, progress)
            saved_at = time.monotonic()
        if stopping:
            checkpoints.commit()
            logger.info("Told to stop. Step %d is saved, and the same command resumes.", step)
            raise SystemExit(termination.EXIT_STATUS)
        if calls_back(step):  # After the checkpoint, so that a fit that resumes there does it once.
            stepper.call_back(step)
            call = call_from(step)
        started = time.monotonic()

    checkpoints.commit()
    if progress.best_step is not None and progress.best_step != progress.step:
        checkpoints.restore(progress.best_step, stepper)
    kept = trees.by_path({name: stepper.states[name] for name in fit.keep})
    stored = fit.finish(partitioner.fetch(fit.view(stepper.params) if fit.view else stepper.params))
    return stored | ({"optimizer": partitioner.fetch(kept)} if fit.keep and kept else {})


def _all_finite(tree: Any) -> bool:
    leaves = jax.tree.leaves(tree)
    if jax.default_backend() == "cpu" and jax.process_count() == 1:  # It spares a compilation.
        return all(np.isfinite(leaf).all() for leaf in leaves)
    return bool(_all_finite_on_devices(leaves))


@jax.jit
def _all_finite_on_devices(leaves: list[jax.Array]) -> jax.Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in leaves]).all()


def _diverged(fit: Fit, step: int, checkpoints: Checkpoints) -> Diverged:
    checkpoints.commit()
    message = f"The loss or the parameters are not finite at step {step}. "
    message += fit.execution.if_diverged
    if kept := checkpoints.progress().step:
        message += (
            f"\nThe last good checkpoint, of step {kept}, is kept in {checkpoints.folder}. "
            "Under another Budget.rate the fit goes on from there. For any other change, delete "
            "that folder."
        )
    return Diverged(
        f"{message}\nIf a finished phase has the setting too, choose another MODEL_DIR, and set "
        "REUSE_DIR to this one."
    )

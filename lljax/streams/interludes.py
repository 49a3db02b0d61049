"""What an online learner does after each interval of the stream, with the model as it then is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import optax

from lljax.fingerprint import seed_for
from lljax.memory import Rows
from lljax.streams.batches import StreamBatches
from lljax.streams.neighbours import Memory
from lljax.streams.runtime import Runtime, ready
from lljax.streams.selection import Forgettable, Selection, Uncertainty
from lljax.training import Ewc, diagonal_fisher
from lljax.training.rows import sample, take
from lljax.training.trees import Params
from lljax.transforms import ewc_consolidate_in

_AT_ONCE = 16  # Examples of a Fisher for each device in a call.


def blank_notes(selection: Selection | None, own_keys: bool, rows: int, width: int) -> Rows:
    """What the learner has to remember about each row, if the model has a say in its memory."""
    notes: Rows = {}
    if own_keys and selection:
        room = min(rows, round(2 * selection.rate * rows) + 100)  # For keys, in order of writing.
        notes |= {"kept": np.zeros(rows, bool), "slots": np.zeros(rows, np.int32)}
        notes["keys"] = np.zeros((room, width), np.float32)
    if isinstance(selection, Uncertainty | Forgettable):
        notes |= {"kept": np.zeros(rows, bool), "right": np.zeros(rows, bool)}
        notes["forgotten"] = np.zeros(rows, np.int32)
    return notes


def memory_of(rows: Rows, chosen: np.ndarray, notes: Rows) -> Memory:
    """The memory of the stream's `rows`: what the notes have kept, or else the mask `chosen`."""
    kept = np.flatnonzero(notes.get("kept", chosen)[: len(chosen)])
    own = {"keys": notes["keys"][notes["slots"][kept]]} if "keys" in notes else {}
    return Memory(take(rows, kept) | own)


@dataclass
class Intervals:
    """A fit's `Interlude`. The optimizer's state is a pair, whose first part is the notes.

    Attributes:
        pauses: For each, the positions of the interval that has just ended.
        chosen: A mask of the rows to keep, for a selection that needs no model.
    """

    pauses: Mapping[int, range]
    runtime: Runtime
    batches: StreamBatches
    selection: Selection | None
    chosen: np.ndarray
    ewc: Ewc | None

    def __call__(self, step: int, params: Params, state: Any) -> optax.OptState:
        notes, rest = jax.tree.map(np.array, self.runtime.partitioner.fetch(state[0])), state[1]
        if interval := self.pauses.get(step):
            competing = self.batches.first_seen < interval.stop
            if notes:
                self._write(notes, params, interval, competing)
            if self.ewc:
                fisher = self._fisher(self.ewc, params, interval, competing)
                rest = ewc_consolidate_in(rest, params, fisher, self.ewc.decay)
        if notes:
            self.batches.memory = memory_of(self.batches.source.rows, self.chosen, notes)
        return notes, rest

    def _write(self, notes: Rows, params: Params, interval: range, competing: np.ndarray) -> None:
        runtime, selection, rows = self.runtime, self.selection, self.batches.source.rows
        if isinstance(selection, Uncertainty | Forgettable):
            start = max(0, interval.stop - selection.intervals * len(interval))
            open_ = start + np.flatnonzero(~notes["kept"][start : interval.stop])
            judged = runtime.apply(
                runtime.network.judge, params, ready(take(rows, open_), competing)
            )
            notes["forgotten"][open_] += notes["right"][open_] & ~judged["right"]
            notes["right"][open_] = judged["right"]
            due = round(selection.rate * interval.stop) - notes["kept"].sum()
            new = open_[selection.ranked(judged["losses"], notes["forgotten"][open_])[:due]]
        else:
            new = interval.start + np.flatnonzero(self.chosen[interval.start : interval.stop])
        if "keys" in notes and len(new):
            notes["slots"][new] = slots = notes["kept"].sum() + np.arange(len(new))
            notes["keys"][slots] = runtime.keys(rows["inputs"][new], params)
        notes["kept"][new] = True

    def _fisher(self, ewc: Ewc, params: Params, interval: range, competing: np.ndarray) -> Params:
        runtime, network = self.runtime, self.runtime.network
        generator = np.random.default_rng(seed_for(network.seed, "fisher", interval.stop))
        recent = take(self.batches.source.rows, slice(interval.start, interval.stop))
        rows = ready(sample(recent, ewc.examples, generator), competing)
        if ewc.labels == "model":
            logits = runtime.apply(network.logits, params, rows)
            noise = generator.gumbel(size=logits.shape[::-1]).T  # Outputs to come do not shift it.
            rows["labels"] = (logits + noise).argmax(-1)
        loss, partitioner = network.example_loss, runtime.partitioner
        return diagonal_fisher(loss, params, rows, partitioner, at_once=_AT_ONCE)

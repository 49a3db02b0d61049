"""An episodic memory that takes in each task as it ends."""

import numpy as np

from lljax.continual.learner import Learner
from lljax.fingerprint import seed_for
from lljax.memory import MemoryPolicy, Rows, remember
from lljax.training import Artifact


class Rehearsal:
    """The memory is an artifact of each stage, so it is resumed and reused like the model.

    With `scores`, each example is stored with the outputs of the model that had just learnt it.
    Outputs that had not arrived by then count as zero.
    """

    def __init__(self, learner: Learner, policy: MemoryPolicy, scores: bool = False):
        self._learner, self._policy, self._scores = learner, policy, scores
        self._memory: Artifact | None = None

    def take_in(self, stage: int, model: Artifact) -> Artifact:
        """Adds the task of `stage`, which `model` has just learnt."""
        learner, past, name = self._learner, self._memory, self._learner.tasks[stage].name

        def compute() -> Rows:
            old, new = past.load() if past else {}, learner.rows(stage, "train")
            scores = old.pop("scores", np.zeros((0, 0), np.float32))
            # A class is of one task here, even where tasks share an output.
            classes = new["labels"] + np.int32(stage << 16)
            generator = np.random.default_rng(seed_for(learner.study.seed, name, "memory"))
            kept = remember(self._policy, old, new, classes, generator)
            if not len(kept["labels"]):
                return {}
            if self._scores:
                stays = np.isin(old.get("priorities", []), kept["priorities"])
                kept["scores"] = self._with_new_scores(scores[stays], kept, stage, model)
            return kept

        inputs = learner.lineage(model) if self._scores else learner.lineage(None) | {"model": None}
        inputs |= {"past": past, "policy": self._policy, "data": learner.data(stage, "train")}
        self._memory = learner.run.map(name, "memory", inputs, compute)
        return self._memory

    def rows(self) -> Rows:
        """What the memory holds, for `Learner.fit` to replay."""
        stored = self._memory.load() if self._memory else {}
        if "scores" in stored:
            stored["scores"] = _widened(stored["scores"], self._learner.classifier.outputs)
        return {key: rows for key, rows in stored.items() if key not in ("priorities", "classes")}

    def _with_new_scores(
        self, old: np.ndarray, kept: Rows, stage: int, model: Artifact
    ) -> np.ndarray:
        learner, outputs = self._learner, self._learner.outputs.sizes[stage]
        scores = [_widened(old, outputs)]
        if len(old) < len(kept["labels"]):
            new = {key: kept[key][len(old) :] for key in ("inputs", "tasks")}
            new = learner.ready(new, stage) | {"competing": np.ones((len(new["tasks"]), 1), bool)}
            scores.append(
                learner.apply(learner.classifier.logits, learner.load(model), new)[:, :outputs]
            )
        return np.concatenate(scores)


def _widened(scores: np.ndarray, outputs: int) -> np.ndarray:
    return np.pad(scores, [(0, 0), (0, outputs - scores.shape[1])])

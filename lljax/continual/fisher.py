"""A classifier's Fisher information, for elastic weight consolidation."""

import numpy as np

from lljax.continual.classifier import is_trained, trim
from lljax.continual.learner import Learner
from lljax.fingerprint import seed_for
from lljax.training import Artifact, Ewc, diagonal_fisher, trees
from lljax.training.rows import sample
from lljax.training.trees import Params

_AT_ONCE = 32  # Examples for each device in a call.


def consolidate(ewc: Ewc, learner: Learner, stage: int, model: Artifact) -> Artifact:
    """Adds to the learner's penalty that of `model`, which has just learnt `stage`."""
    classifier, name, past = learner.classifier, learner.tasks[stage].name, learner.penalty

    def compute() -> Params:
        params, rows = learner.load(model), learner.rows(stage, "train")
        generator = np.random.default_rng(seed_for(learner.study.seed, name, "fisher"))
        rows = learner.ready(sample(rows, ewc.examples, generator), stage)
        outputs = learner.outputs.sizes[stage]
        if ewc.labels == "model":
            logits = learner.apply(classifier.logits, params, rows)[:, :outputs]
            rows["labels"] = (logits + generator.gumbel(size=logits.shape)).argmax(-1)
        loss, partitioner = classifier.example_loss, learner.run.partitioner
        fisher = diagonal_fisher(loss, params, rows, partitioner, is_trained, _AT_ONCE)
        anchor = trees.split(params, is_trained)[0]
        return ewc.add(past, trim(anchor, outputs), trim(fisher, outputs))

    inputs = {"model": model, "past": past, "ewc": ewc, "data": learner.data(stage, "train")}
    return learner.run.map(name, "fisher", inputs, compute)

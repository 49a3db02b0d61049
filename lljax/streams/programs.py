"""An online method's device programs, from shapes alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from lljax.continual.bodies import BertBody
from lljax.models.bert import bert_shapes
from lljax.models.pretrained_bert import load_bert
from lljax.streams.adaptation import table_size
from lljax.streams.network import Network, SpanNetwork
from lljax.streams.online import Online
from lljax.training import Partitioner
from lljax.training.programs import FitShapes, Program

if TYPE_CHECKING:
    from lljax.streams.study import StreamStudy

_CLASSES = 128  # Their number is in the data, and hardly bears on the cost.


def programs(study: StreamStudy, plan: Online, partitioner: Partitioner) -> Iterator[Program]:
    bert = load_bert(study.model, study.dtype)
    body = BertBody(replace(bert.config, has_pooler=False), bert.tokenizer.sep_token_id)
    network = SpanNetwork(body, 2) if study.windows else Network(body, _CLASSES)
    params = network.allocate({"body": bert_shapes(body.config)})
    shapes = FitShapes(partitioner, params, study.make_optimizer(*plan.shaping(study.ewc)))

    def rows(*leading: int, **more: Any) -> dict[str, Any]:
        columns = {
            "inputs": (np.int32, study.max_length),
            "labels": (np.int32, 2 if study.windows else 1),
            "competing": (np.bool_, network.outputs),
            "weights": (np.float32,),
        } | {name: (dtype,) for name, dtype in more.items()}
        return {k: jax.ShapeDtypeStruct((*leading, *c[1:]), c[0]) for k, c in columns.items()}

    sizes = {"Stream": study.batch_size} | (
        {} if plan.replay is None else {"Replay": study.replay_size}
    )
    for name, size in sizes.items():
        group = plan.meta.group if plan.meta else 1
        count = -(-size // (group * partitioner.shards))
        piece = rows(count, seeds=np.uint32)
        if plan.meta:
            piece = {
                "own": rows(count, group, seeds=np.uint32),
                "near": rows(count, plan.meta.neighbours),
            }
        objective, beside = plan.objective(network.objective), piece if plan.projects else None
        initialisation, step = shapes.training(name, objective, piece, 1, bool(plan.meta), beside)
        yield from (initialisation, step) if name == "Stream" else (step,)

    if study.ewc:
        yield shapes.fisher("Fisher", network.example_loss, rows())
    if settings := plan.adaptation:
        count = settings.neighbours + -settings.neighbours % partitioner.shards
        leading = (settings.steps if settings.coarse else 1, count)
        batches = shapes.stacked(rows(), leading, None, "data")
        size = table_size(network, batches["inputs"].size)
        arguments = (shapes.params, batches, jax.ShapeDtypeStruct((size,), np.int32))
        adapt = settings.jit(network, partitioner.mesh)
        yield Program("Local adaptation", lambda: adapt.lower(*arguments), settings.steps)
    yield shapes.mapping("Evaluation", network.logits, rows(), study.eval_batch_size)

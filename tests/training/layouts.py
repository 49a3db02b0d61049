"""Trains one study under each layout of eight devices. test_layouts.py runs this and compares."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from lljax import dsi
from lljax.data import GeneratedCorpora
from lljax.training import Budget, MeshPartitioner, PmapPartitioner, Run
from lljax.training.logs import read_rows

# Queries are a third as long as documents, so shards differ in their padding. Dropout is on.
STUDY = dsi.DsiStudy(
    GeneratedCorpora(updates=1),
    "random:tiny",
    dsi.ThesisRecipe(learning_rate=0.01),
    dsi.ContinualIndexing("Un", dsi.EpisodicMemory()),
    first=dsi.Training(Budget(6), ratio=2, sam_rho=0.05),
    update=dsi.Training(Budget(6), ratio=2, sam_rho=0.05),
    batch_size=16,
    ewc=dsi.Ewc(10.0, examples=11),
    eval_batch_size=20,
    bm25=False,
)
LAYOUTS = {
    "one": (MeshPartitioner(1), {}),
    "pmap": (PmapPartitioner(), {}),
    "mesh": (MeshPartitioner(model_shards=2), {"microbatches": 2, "remat": True}),
}


def train(folder, partitioner, changes):
    study = replace(STUDY, **changes)
    with Run(folder, partitioner=partitioner, log_every=1) as run:
        study.run(run)
        first, last = study.check(run)
        params = last.load(Run.open(folder).artifact("D1", "train"))
        ranked = last.data.indexing.evaluator.rank_queries(
            params, first.data.corpus.queries["test"]
        )
    return {"losses": [row["loss"] for row in read_rows(run.folder)], "ranked": ranked.tolist()}


def moved(folder):
    """A fit that begins on the mesh, and is given more steps on one device."""
    first = replace(STUDY, corpora=GeneratedCorpora(updates=0), ewc=None, **LAYOUTS["mesh"][1])
    with Run(folder, partitioner=LAYOUTS["mesh"][0], log_every=1) as run:
        replace(first, first=replace(first.first, budget=Budget(3))).run(run)
    with Run(folder, partitioner=LAYOUTS["one"][0], log_every=1) as run:
        replace(first, microbatches=1, remat=False).run(run)
    return [row["loss"] for row in read_rows(run.folder)]


def largest_arrays():
    """The elements of the largest array on a device, with 2^20 docids over eight model shards."""

    class Huge:
        def planned_sizes(self):
            return [2**20]

    study, found = replace(STUDY, corpora=Huge(), eval_batch_size=16), {}
    for program in study.programs(MeshPartitioner(model_shards=8)):
        shapes = re.findall(r"\w\d*\[([\d,]+)\]", program.lower().compile().as_text())
        found[program.name] = max(int(np.prod([*map(int, s.split(","))])) for s in shapes)
    return found


if __name__ == "__main__":
    root = Path(sys.argv[1])
    assert jax.device_count() == 8
    found = {name: train(root / name, *layout) for name, layout in LAYOUTS.items()}
    found |= {"moved": moved(root / "moved"), "largest": largest_arrays()}
    (root / "found.json").write_text(json.dumps(found))

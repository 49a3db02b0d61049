"""Trains a tiny model on one device and fully sharded over eight. test_study.py compares them."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import jax

from lljax import Run
from lljax.data.conversations import GeneratedLanguageTasks
from lljax.language import LanguageStudy
from lljax.methods import Finetune
from lljax.training import MeshPartitioner

SETTINGS = {"optimizer": "sgd", "learning_rate": 0.5, "steps": 4, "batch_size": 8, "row_length": 32}
SETTINGS |= {"general_prompts": 2, "dtype": "float32", "lora": None, "eval_batch_size": 8}
STUDY = LanguageStudy(GeneratedLanguageTasks(1), "random:tiny", Finetune(), **SETTINGS)
SHARDED = MeshPartitioner(model_shards=2, fully_sharded=True)

if __name__ == "__main__":
    found = {}
    for name, partitioner in {"one": MeshPartitioner(1), "eight": SHARDED}.items():
        with Run(Path(sys.argv[1], name), partitioner=partitioner) as run:
            results = replace(STUDY, remat=name == "eight").run(run)
        losses = [row["loss"] for _, row in Run.open(run.folder).log()]
        found[name] = [*losses, results["loss"][0][0], results["metrics"]["rouge_l"]["average"]]
    kernel = SHARDED.place(STUDY.problem.pretrained())["body"]["layers_0"]["wi"]["kernel"]
    found["share"] = kernel.addressable_shards[0].data.size / kernel.size
    assert jax.device_count() == 8
    Path(sys.argv[1], "found.json").write_text(json.dumps(found))

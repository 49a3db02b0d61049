"""A run's indexer or query generator, as a folder that transformers or T5X can load."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath
from flax import traverse_util
from safetensors.numpy import save_file

from lljax.errors import require
from lljax.models import PretrainedT5, trees
from lljax.models.t5.saving import FORMATS, new_folder, write_t5
from lljax.models.trees import Params
from lljax.retrieval import finished_run
from lljax.retrieval.finished_run import PARTS
from lljax.retrieval.indexers.windows import VIEW_WEIGHTS
from lljax.retrieval.inputs.text import InputFormat
from lljax.run_folder import RunFolder

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


def export_run(
    run_dir: epath.PathLike,
    out: epath.PathLike,
    format: str,
    *,
    stage: str | None = None,
    part: str = "indexer",
    model: str | None = None,
    tokenizer: str | None = None,
) -> dict[str, Any]:
    """Writes a trained T5 with its tokenizer and, for an indexer, its head and document ids.

    Args:
        run_dir: The run's MODEL_DIR.
        out: A local folder that is new or empty. It appears whole or not at all.
        format: "huggingface" or "t5x".
        stage: The stage at whose end the model is taken. The default is the last finished one.
        part: "indexer", or "generator" for the fine-tuned query generator.
        model: Where the pre-trained model is, if not where the run's manifest says.
        tokenizer: Where the tokenizer is, if not where the run's manifest says.

    Returns:
        What it wrote to `export.json`.
    """
    require(format in FORMATS, f"The format is {format!r}. Choose from {', '.join(FORMATS)}.")
    require(part in PARTS, f"The part is {part!r}. Choose from {', '.join(PARTS)}.")
    run = RunFolder(run_dir, "dsi")
    entry = finished_run.training_phase(run, part, stage)
    with new_folder(out) as folder:
        t5 = finished_run.pretrained_t5(run, part, model, tokenizer)
        about = {"format_version": FORMAT_VERSION, "part": part, "stage": entry.stage}
        about |= {"format": format, "pretrained": t5.name}
        if part == "generator":
            params = run.artifact(entry.stage, entry.phase).params()
            form = InputFormat(t5.tokenizer, entry.inputs["input_length"], entry.inputs["prompt"])
            about["inputs"] = _describe_inputs(form)
        else:
            params = _write_index(run, entry.stage, t5, folder)
            about |= _describe_recipe(run, t5)
        write_t5(folder, format, t5.config, params, t5.tokenizer)
        (folder / "export.json").write_text(json.dumps(about, indent=1) + "\n")
    return about


def _write_index(run: RunFolder, stage: str, t5: PretrainedT5, folder: Path) -> Params:
    """Writes the head and the document ids, and returns the indexer's whole T5."""
    (folder / "document_ids.json").write_text(
        json.dumps(finished_run.document_ids(run, stage)) + "\n"
    )
    indexer = run.artifact(stage, "train").params()
    head = traverse_util.flatten_dict(indexer.pop("head"), sep="/")
    save_file({k: np.asarray(v, order="C") for k, v in head.items()}, folder / "head.safetensors")
    del head
    # With atomic docids some weights get no gradient and are not stored. They are as pre-trained.
    return trees.merge(t5.load_params(), indexer["body"])


def _describe_recipe(run: RunFolder, t5: PretrainedT5) -> dict[str, Any]:
    """How a query is put to the indexer, and how its head scores."""
    description, recipe = run.manifest["recipe"], finished_run.recipe_of(run)
    if not recipe:
        logger.warning("%s is not lljax's, so its inputs are not recorded.", description["kind"])
        return {"recipe": description}
    about = {
        "recipe": description,
        "inputs": _describe_inputs(recipe.query_format(t5.tokenizer)),
        "cosine_scale": getattr(recipe, "cosine_scale", None),
    }
    if getattr(recipe, "window_rows", False):  # A reader of version 1 takes a row for a document.
        about |= {"format_version": 2, "view_weights": [*VIEW_WEIGHTS]}
    return about


def _describe_inputs(form: InputFormat) -> dict[str, Any]:
    about = {"prompt": form.prompt, "length": form.length, "lower_case": form.lower_case}
    return about | {"words_only": True} if form.words_only else about

"""The models of a DSI++ run, found in its folder without its gin config. It may still be going."""

from typing import Any

from lljax.errors import UserError, require
from lljax.fingerprint import stored_name
from lljax.models import PretrainedT5, load_t5
from lljax.retrieval.docids.schemes import NaiveDocids, SemanticDocids
from lljax.retrieval.recipes.fast import FastRecipe, PooledRecipe
from lljax.retrieval.recipes.thesis import ThesisRecipe
from lljax.run_folder import Entry, RunFolder

# Part -> the phase that trains it, and the input of a phase that names its pre-trained model.
PARTS = {"indexer": ("train", "model"), "generator": ("generator", "generator")}
_KINDS = (ThesisRecipe, FastRecipe, PooledRecipe, NaiveDocids, SemanticDocids)


def recipe_of(run: RunFolder) -> Any:
    """Returns the run's recipe, or None if that is not one of lljax's."""
    try:
        return _rebuilt(run.manifest["recipe"])
    except KeyError:
        return None


def training_phase(run: RunFolder, part: str, stage: str | None) -> Entry:
    """Returns the phase that trained `part` in `stage`, or with None the last one that did."""
    trained = {entry.stage: entry for entry in run.phases.values() if entry.phase == PARTS[part][0]}
    if part == "indexer":
        trained = {name: trained[name] for name in _indexed_stages(run)}
    require(trained, f"{run.folder} has not finished training any {part}.")
    require(
        stage is None or stage in trained,
        f"{run.folder} has no {part} of stage {stage!r}. Choose from {', '.join(trained)}.",
    )
    return trained[stage or list(trained)[-1]]


def stages_through(run: RunFolder, stage: str) -> list[str]:
    stages = _indexed_stages(run)
    return stages[: stages.index(stage) + 1]


def document_ids(run: RunFolder, stage: str) -> list[str]:
    """Returns the user's id for each docid, through `stage`."""
    return [id for name in stages_through(run, stage) for id in run.artifact(name, "ids").load()]


def pretrained_t5(
    run: RunFolder, part: str, model: str | None = None, tokenizer: str | None = None
) -> PretrainedT5:
    """Returns the model that `part` started from, which has its tokenizer and untrained weights."""
    own = run.manifest.get("generator_model") if part == "generator" else None
    name = model or own or run.manifest["model"]
    if own in (None, run.manifest["model"]):
        tokenizer = tokenizer or run.manifest.get("tokenizer")
    fix = f"Put the {part}'s model back, or give lljax export its --model and --tokenizer."
    try:
        t5 = load_t5(name, tokenizer=tokenizer)
    except UserError as error:
        raise UserError(f"{str(error).splitlines()[0]}\n{fix}") from None
    require(
        any(entry.inputs.get(PARTS[part][1]) == t5.fingerprint for entry in run.phases.values()),
        f"{name} is not the model that the {part} in {run.folder} started from.\n{fix}",
    )
    return t5


def _indexed_stages(run: RunFolder) -> list[str]:
    return [entry.stage for entry in run.phases.values() if entry.phase == "ids"]


def _rebuilt(description: Any) -> Any:
    if not isinstance(description, dict):
        return description
    settings = {name: _rebuilt(value) for name, value in description.items() if name != "kind"}
    return {stored_name(kind): kind for kind in _KINDS}[description["kind"]](**settings)

"""What a DSI++ run has finished, read without its gin config."""

from typing import Any

from etils import epath

import lljax
from lljax.errors import UserError, require
from lljax.models import PretrainedT5, load_t5
from lljax.training import Artifact
from lljax.training.ledger import Entry, open_run

# Part -> the phase that trains it, and the input of a phase that names its pre-trained model.
PARTS = {"indexer": ("train", "model"), "generator": ("generator", "generator")}


class FinishedRun:
    """A run folder. The run may still be going."""

    def __init__(self, folder: epath.Path):
        self.folder = folder
        self.entries, self.manifest = open_run(folder, "dsi")

    def find(self, part: str, stage: str | None) -> Entry:
        """The phase that trained `part` in `stage`, or the last one that did."""
        trained = {entry.stage: entry for entry in self.entries if entry.phase == PARTS[part][0]}
        if part == "indexer":
            trained = {e.stage: trained[e.stage] for e in self.entries if e.phase == "ids"}
        require(trained, f"{self.folder} has not finished training any {part}.")
        require(
            stage is None or stage in trained,
            f"{self.folder} has no {part} of stage {stage!r}. Choose from {', '.join(trained)}.",
        )
        return trained[stage or list(trained)[-1]]

    def load(self, stage: str, phase: str) -> Any:
        return Artifact(self.folder / "artifacts" / stage / phase, "").load()

    def stages_through(self, stage: str) -> list[str]:
        stages = [entry.stage for entry in self.entries if entry.phase == "ids"]
        return stages[: stages.index(stage) + 1]

    def document_ids(self, stage: str) -> list[str]:
        """The owner's id for each docid, through `stage`."""
        return [id for name in self.stages_through(stage) for id in self.load(name, "ids")]

    def pretrained(self, part: str, model: str | None, tokenizer: str | None) -> PretrainedT5:
        """The model that `part` started from, which has its tokenizer and untrained weights."""
        own = self.manifest.get("generator_model") if part == "generator" else None
        name = model or own or self.manifest["model"]
        if own in (None, self.manifest["model"]):
            tokenizer = tokenizer or self.manifest.get("tokenizer")
        mend = f"Put the {part}'s model back, or give lljax export its --model and --tokenizer."
        try:
            t5 = load_t5(name, tokenizer=tokenizer)
        except UserError as error:
            raise UserError(f"{str(error).splitlines()[0]}\n{mend}") from None
        require(
            any(entry.inputs.get(PARTS[part][1]) == t5.fingerprint for entry in self.entries),
            f"{name} is not the model that the {part} in {self.folder} started from.\n{mend}",
        )
        return t5


def rebuild(description: Any) -> Any:
    """The inverse of `describe`, for the settings that this package offers."""
    if not isinstance(description, dict):
        return description
    settings = {name: rebuild(value) for name, value in description.items() if name != "kind"}
    kinds = {name: getattr(lljax.dsi, name) for name in lljax.dsi.__all__}
    return kinds[description["kind"]](**settings)

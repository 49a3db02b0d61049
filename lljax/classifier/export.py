"""Exports a classifier to a folder that predicts without JAX or lljax."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from lljax.classifier import exported
from lljax.classifier.body import Body
from lljax.data.tasks import pixels
from lljax.errors import UserError, require
from lljax.heads import head
from lljax.store import files


def export(body: Body, fitted: head.Head, labels: list[Any], out: str | os.PathLike[str]) -> None:
    """Writes the model, the head and the scripts that run them into the new folder `out`."""
    about = body.manifest
    target = Path(out).expanduser().resolve()
    require("own" not in about, f"{about['model']} is your own JAX code, so it cannot be exported.")
    about = {key: about[key] for key in about.keys() & {"reads", "model", "shape", "prompt"}}
    scripts = {"predict.py": exported, "head.py": head}
    if about["reads"] == "images":
        about |= _normalisation(body.folder)
        scripts["pixels.py"] = pixels
    try:
        require(
            not target.exists() or (target.is_dir() and not any(target.iterdir())),
            f"{out} exists. Name a new or empty folder.",
        )
        with files.replacing(target) as partial:
            shutil.copytree(body.folder, partial / "model")
            np.savez(partial / "head.npz", **fitted._asdict())
            (partial / "about.json").write_text(json.dumps(about | {"labels": labels}, indent=1))
            for name, module in scripts.items():
                shutil.copyfile(str(module.__file__), partial / name)
    except OSError as error:
        raise UserError(f"Cannot write to {out}: {error}") from None


def _normalisation(folder: Path) -> dict[str, Any]:
    """Returns the mean and the standard deviation by which an image model normalises pixels."""
    from lljax.models import bodies, load_backbone

    require(
        "model_type" in json.loads((folder / "config.json").read_bytes()),
        "This ResNet is in timm's layout, which transformers does not read. Learn with another.",
    )
    config = load_backbone(str(folder)).body.config
    is_vit = hasattr(config, "mean")
    mean, std = (config.mean, config.std) if is_vit else bodies.IMAGENET
    return {"mean": mean, "std": std}

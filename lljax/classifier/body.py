"""The frozen network that turns a classifier's inputs into features."""

import functools
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from lljax.classifier.inputs import IMAGE_FORMS, SIDE, Inputs
from lljax.errors import require
from lljax.packaged import IMAGE_ENCODER, SENTENCE_ENCODER
from lljax.store.parts import Manifest

_DEFAULTS = {"text": SENTENCE_ENCODER, "images": IMAGE_ENCODER}
_IMAGE_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
_TOGETHER = {"text": 4096, "images": 16, "vectors": 4096}
_ROWS = {"text": 32, "images": 1, "vectors": 32}  # In a call to a backbone.

# Inputs, and whether each one's features must not depend on the others even by rounding.
Encode = Callable[[Any, bool], np.ndarray]


@dataclass(frozen=True)
class Body:
    """The model that the `manifest` describes: that in `folder`, or the user's `own`."""

    manifest: Manifest
    folder: Path
    own: Any = None

    @classmethod
    def make(cls, model: Any, inputs: Inputs, folder: Path) -> "Body":
        """Copies a named model's files into `folder`."""
        kind = inputs.kind
        about: Manifest = {"reads": kind, "model": None, "body": folder.name}
        about["shape"] = () if kind == "text" else inputs.read([0]).shape[1:]
        if model is not None and not isinstance(model, str | os.PathLike):
            backbone = _backbone(model, about["shape"])
            return cls(about | {"model": backbone.name, "own": _mark(backbone)}, folder, model)
        if kind == "vectors":
            require(model is None, f"The examples are vectors, which need no model like {model}.")
            return cls(about, folder)
        about["model"] = name = os.fspath(model or _DEFAULTS[kind])
        return cls(about | _copy(name, kind, folder), folder)

    def features(self, inputs: Inputs, places: Sequence[int], exactly: bool = False) -> np.ndarray:
        """Those of texts and images have unit length."""
        self.check(inputs)
        found, size = [], _TOGETHER[inputs.kind]
        with tqdm(None, "read", len(places), False, unit="example", delay=2, disable=None) as bar:
            for start in range(0, len(places), size):
                found.append(self._encode(inputs.read(places[start : start + size]), exactly))
                bar.update(len(found[-1]))
        features = np.concatenate(found).astype("<f4")
        require(np.isfinite(features).all(), "The model's features are not finite.")
        if inputs.kind != "vectors":
            features /= np.linalg.norm(features, axis=1, keepdims=True).clip(1e-12)
        return features

    def check(self, inputs: Inputs) -> None:
        reads, shape = self.manifest["reads"], tuple(self.manifest["shape"])
        hint = f" {IMAGE_FORMS}" * (reads == "images")
        require(inputs.kind == reads, f"This classifier reads {reads}, not {inputs.kind}.{hint}")
        if reads == "vectors":  # The first words are scikit-learn's.
            require(
                inputs.items[0].shape == shape,
                f"X has {len(inputs.items[0])} features, but Classifier is expecting {shape[0]} "
                f"features as input. Give vectors of the shape {shape}.",
            )

    @functools.cached_property
    def _encode(self) -> Encode:
        about, model = self.manifest, self.own if "own" in self.manifest else str(self.folder)
        if about["model"] is None:
            return lambda vectors, _: vectors
        if "prompt" in about:
            from lljax.models.sentence.encoder import read_sentence_encoder

            encoder = read_sentence_encoder(self.folder)
            return lambda texts, exactly: encoder.encode(texts, about["prompt"], exactly)
        require(
            model is not None,
            f"This classifier has your own {about['model']}, whose code its folder does not hold. "
            "In Python, give it as `model`.",
        )
        backbone = _backbone(model, about["shape"])
        is_same = "own" not in about or about["own"] == _mark(backbone)
        require(is_same, f"{backbone.name} is not the model that this classifier has learnt with.")
        return _encoding(backbone, _ROWS[about["reads"]])


def _copy(name: str, kind: str, folder: Path) -> Manifest:
    from lljax.models.checkpoints.files import fetch
    from lljax.models.sentence.encoder import is_sentence_encoder, load_sentence_encoder

    if kind == "text":
        require(
            is_sentence_encoder(name),
            f"{name} is not a sentence encoder, and the examples are text. Leave out the model, or "
            "name one in the layout of sentence-transformers.",
        )
        (encoder := load_sentence_encoder(name)).copy_to(folder)
        return {"prompt": encoder.default_prompt}
    from lljax.models.backbone import data_kind

    require(data_kind(name) == "images", f"The examples are images, and {name} reads text.")
    for file in (fetch(name, _IMAGE_FILES, "model") / each for each in _IMAGE_FILES):
        if file.exists():
            shutil.copyfile(file, folder / file.name)
    return {}


def _backbone(model: Any, shape: Sequence[int]) -> Any:
    from lljax.models import load_backbone

    return load_backbone(model, shape, image_size=SIDE)


def _mark(backbone: Any) -> list[Any]:
    return [backbone.fingerprint, str(backbone.vocabulary), list(backbone.input_shape)]


def _encoding(backbone: Any, rows: int) -> Encode:
    import jax

    params, features = jax.device_put(backbone.params()), jax.jit(backbone.features)
    rows *= 1 if jax.default_backend() == "cpu" else 16

    def encode(given: Any, _: bool) -> np.ndarray:
        inputs = backbone.encode(np.array(given, object) if isinstance(given, list) else given)
        places = np.arange(len(inputs) + -len(inputs) % rows).reshape(-1, rows) % len(inputs)
        return np.concatenate([features(params, inputs[own]) for own in places])[: len(inputs)]

    return encode

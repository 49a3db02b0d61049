"""Gives the answers of the lljax classifier that was exported to this folder, without JAX.

    python predict.py "a text" ...         # or image files
    from predict import predict            # predict(["a text"], k=3)

Text needs sentence-transformers. Images need transformers, torch and Pillow.
"""

import functools
import json
import runpy
import sys
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).parent
_FILLERS = "\u115f\u1160\u2800\u3164\uffa0"  # Letters and a symbol that are drawn as a space.
_INVISIBLE = ("Cc", "Cf", "Mn", "Zl", "Zp", "Zs")  # Controls, formatting, lone marks and spaces.


def predict(inputs: Sequence[Any], k: int = 3) -> list[dict[str, Any]]:
    """Classifies a list of texts, image files or vectors.

    Returns:
        A dict for each input, with the best `label`, its `probability`, the probability `in_scope`
        of having any of the classes, and the `top` k labels. `label` is None where `in_scope` is
        below 0.5.
    """
    if isinstance(inputs, str | Path):
        raise TypeError("Give a list of inputs, even of one.")
    if not len(inputs):
        return []
    about, head, model = _load()
    if about["reads"] == "vectors":
        return head.answers(np.asarray(inputs, np.float32), about["labels"], k)
    if about["reads"] == "text":
        if any(map(is_blank, inputs)):
            raise ValueError("A text is blank. Leave it out.")
        texts = [unicodedata.normalize("NFC", " ".join(text.split())) for text in inputs]
        features = model.encode(texts, prompt=about["prompt"])
    else:
        features = np.stack([_image_features(file, model, about) for file in inputs])
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    return head.answers(features, about["labels"], k)


def is_blank(text: str) -> bool:
    """Returns whether a text has nothing but spaces and invisible characters."""
    return all(each in _FILLERS or unicodedata.category(each) in _INVISIBLE for each in text)


@functools.cache
def _load() -> tuple[dict[str, Any], Any, Any]:
    """Returns the content of about.json, the head, and the model, which is None for vectors."""
    about = json.loads((HERE / "about.json").read_bytes())
    # The neighbouring scripts are loaded by path, since this folder need not be on sys.path.
    head_class = runpy.run_path(str(HERE / "head.py"))["Head"]
    head = head_class(**np.load(HERE / "head.npz"))
    model = None
    if about["reads"] == "text":
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(str(HERE / "model")).float()
        model.tokenizer.split_special_tokens = True  # "[SEP]" within a text is only text.
    elif about["reads"] == "images":
        from transformers import AutoModel

        model = AutoModel.from_pretrained(HERE / "model").float().requires_grad_(False)
    return about, head, model


def _image_features(file: Any, model: Any, about: dict[str, Any]) -> np.ndarray:
    import torch

    read_image = runpy.run_path(str(HERE / "pixels.py"))["read"]
    pixels = read_image(file, about["shape"][0])
    normalised = (pixels / 255 - np.array(about["mean"])) / np.array(about["std"])
    batch = torch.tensor(normalised, dtype=torch.float32).permute(2, 0, 1)[None]
    if model.config.model_type == "resnet":
        return model(batch).pooler_output.flatten().numpy()
    options = {"interpolate_pos_encoding": True} if model.config.model_type == "vit" else {}
    return model(batch, **options).last_hidden_state[0, 0].numpy()


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    for answer in predict(sys.argv[1:]):
        print(json.dumps(answer))

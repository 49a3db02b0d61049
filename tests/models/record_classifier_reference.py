"""Records what transformers' PyTorch encoders and ResNets compute, so that the tests need no torch.

Run it in an environment with torch, torchvision and transformers.
"""

from pathlib import Path

import numpy as np
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from transformers import AutoModel, AutoTokenizer

ENCODERS = [
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "google/bert_uncased_L-2_H-128_A-2",
]
RESNETS = ["timm/resnet18.a1_in1k", "microsoft/resnet-50"]
PAIRS = [["Who built the Lighthouse?", "It was built of granite in 1854. " * 9], ["Café", "Tea"]]


def encoder(name):
    settings = {"padding": "max_length", "truncation": True, "max_length": 32}
    inputs = AutoTokenizer.from_pretrained(name)(
        *map(list, zip(*PAIRS, strict=True)), **settings, return_tensors="pt"
    )
    states = AutoModel.from_pretrained(name).eval()(**inputs).last_hidden_state
    return {
        "pairs": np.array(PAIRS),
        "tokens": inputs.input_ids.numpy(),
        "features": states[:, 0].numpy(),
    }


def pooled(name):
    """A module from images to features. timm's ResNet-18 is torchvision's."""
    if not name.startswith("timm/"):
        model = AutoModel.from_pretrained(name)
        model.register_forward_hook(lambda _, __, outputs: outputs.pooler_output.flatten(1))
        return model
    model = torchvision.models.resnet18()
    model.load_state_dict(load_file(hf_hub_download(name, "model.safetensors")))
    model.fc = torch.nn.Identity()
    return model


def resnet(name):
    """In float64, since 53 normalisations over a small batch magnify float32's rounding."""
    model, found = pooled(name).double(), {}
    for key, side in [("eval_32", 32), ("eval_45", 45), ("train", 45)]:
        images = np.float32(np.random.default_rng(side).normal(size=(8, side, side, 3)))
        outputs = model.train(key == "train")(torch.tensor(images).double().permute(0, 3, 1, 2))
        found[key] = outputs[:2, ::8].float().numpy()
    return found


if __name__ == "__main__":
    with torch.no_grad():
        arrays = {
            f"{name.split('/')[1]}/{key}": value
            for name in ENCODERS + RESNETS
            for key, value in (encoder if name in ENCODERS else resnet)(name).items()
        }
    np.savez_compressed(Path(__file__).with_name("classifiers.npz"), **arrays)

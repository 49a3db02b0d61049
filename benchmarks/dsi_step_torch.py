"""The peer's side of dsi_step.py: transformers' T5 and Adafactor, with a softmax over docids."""

import sys
from pathlib import Path

import numpy as np
import torch
from harness import serve, timed
from transformers import Adafactor, T5Model

device = "cuda" if torch.cuda.is_available() else "cpu"


def slowdown():
    """How many times as long a layer's matrix product takes in bfloat16 as in float32."""

    def seconds(dtype):
        left, right = (torch.randn(rows, 512, dtype=dtype, device=device) for rows in (1024, 2048))
        return min(timed(lambda: (left @ right.T)[0, 0].item()) for _ in range(5))

    return seconds(torch.bfloat16) / seconds(torch.float32)


def dsi_step(t5, docids, is_bfloat16, wrap):
    """Returns a function that takes a step on tokens and labels. `wrap` may compile its loss."""
    t5, width = t5.to(device).train(), t5.config.d_model
    rows = torch.nn.Parameter(torch.randn(docids, width, device=device))
    optimizer = Adafactor([*t5.parameters(), rows], lr=1e-3, relative_step=False)

    @wrap
    def loss_of(tokens, labels):
        with torch.autocast(device, torch.bfloat16, enabled=is_bfloat16):
            outputs = t5(
                input_ids=tokens,
                attention_mask=tokens > 0,
                decoder_input_ids=torch.zeros_like(tokens[:, :1]),
                use_cache=False,
            )
            logits = (outputs.last_hidden_state[:, 0] * width**-0.5) @ rows.T
        return torch.nn.functional.cross_entropy(logits.float(), labels)

    def step(tokens, labels):
        (loss := loss_of(tokens, labels)).backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step


def main(case, model, folder, mode):
    batches = dict(np.load(Path(folder) / "batches.npz"))
    wrap = torch.compile if mode == "compiled" else lambda function: function
    step = dsi_step(T5Model.from_pretrained(model), int(batches["count"]), case == "bfloat16", wrap)

    def take(index):
        inputs, docids = batches["inputs"][index], batches["docids"][index]
        arrays = inputs[:, : (inputs > 0).sum(1).max()], docids
        return step(*(torch.tensor(each, device=device).long() for each in arrays)).item()

    serve(lambda steps: {"loss": [*map(take, steps)][-1]}, device=device, mode=mode)


if __name__ == "__main__":
    print(slowdown()) if sys.argv[1] == "slowdown" else main(*sys.argv[1:])

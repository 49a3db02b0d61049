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


def main(case, model, folder):
    batches = dict(np.load(Path(folder) / "batches.npz"))
    t5 = T5Model.from_pretrained(model).to(device).train()
    width = t5.config.d_model
    rows = torch.nn.Parameter(torch.randn(int(batches["count"]), width, device=device))
    optimizer = Adafactor([*t5.parameters(), rows], lr=1e-3, relative_step=False)

    def step(index):
        inputs, docids = batches["inputs"][index], batches["docids"][index]
        tokens = torch.tensor(inputs[:, : (inputs > 0).sum(1).max()], device=device).long()
        with torch.autocast(device, torch.bfloat16, enabled=case == "bfloat16"):
            outputs = t5(
                input_ids=tokens,
                attention_mask=tokens > 0,
                decoder_input_ids=torch.zeros_like(tokens[:, :1]),
                use_cache=False,
            )
            logits = (outputs.last_hidden_state[:, 0] * width**-0.5) @ rows.T
        labels = torch.tensor(docids, device=device).long()
        loss = torch.nn.functional.cross_entropy(logits.float(), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    serve(lambda steps: {"loss": [step(index) for index in steps][-1]}, device=device)


if __name__ == "__main__":
    print(slowdown()) if sys.argv[1] == "slowdown" else main(*sys.argv[1:])

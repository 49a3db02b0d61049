"""PyTorch's side of continual.py's steps."""

import sys

import torch
from harness import serve
from transformers import AutoModel

case, dtype = sys.argv[1:]
if case == "resnet18":
    body, head = AutoModel.from_pretrained("microsoft/resnet-18"), torch.nn.Linear(512, 10)
    inputs, optimizer, rate = torch.randn(64, 3, 32, 32), torch.optim.SGD, 0.01
    body, inputs = (each.to(memory_format=torch.channels_last) for each in (body, inputs))
else:
    body, head = (
        AutoModel.from_pretrained("distilbert/distilbert-base-uncased"),
        torch.nn.Linear(768, 10),
    )
    inputs, optimizer, rate = torch.randint(1000, 2000, (32, 128)), torch.optim.Adam, 2e-5
optimizer, labels = (
    optimizer([*body.train().parameters(), *head.parameters()], rate),
    torch.arange(len(inputs)) % 10,
)


def run(steps):
    for _ in steps:
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == "bfloat16"):
            states = body(inputs).last_hidden_state.float()
        features = states.mean((2, 3)) if states.ndim == 4 else states[:, 0]
        loss = torch.nn.functional.cross_entropy(head(features), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return {"loss": loss.item()}


serve(run, dtype=dtype)

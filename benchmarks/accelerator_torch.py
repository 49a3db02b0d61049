"""PyTorch's side of accelerator.py. It reports at once, and again if compiling is faster."""

import json
import statistics
import sys
from pathlib import Path

import torch
import transformers
from dsi_step_torch import device, dsi_step
from harness import timed

STEPS, TURNS = 10, 3


def dsi(shapes, wrap):
    config = transformers.T5Config(
        vocab_size=shapes["vocab_size"],
        d_model=shapes["width"],
        d_kv=shapes["head_dim"],
        d_ff=shapes["mlp_dim"],
        num_layers=shapes["num_encoder_layers"],
        num_decoder_layers=shapes["num_decoder_layers"],
        num_heads=shapes["num_heads"],
    )
    step = dsi_step(transformers.T5Model(config), shapes["docids"], True, wrap)
    tokens, labels = random_tokens(shapes), torch.randint(shapes["docids"], (shapes["batch_size"],))
    return lambda: step(tokens, labels)


def lora(shapes, wrap):
    import peft

    config = transformers.LlamaConfig(
        vocab_size=shapes["vocab_size"],
        hidden_size=shapes["width"],
        intermediate_size=shapes["mlp_dim"],
        num_hidden_layers=shapes["num_layers"],
        num_attention_heads=shapes["num_heads"],
        num_key_value_heads=shapes["num_key_heads"],
        head_dim=shapes["head_dim"],
        tie_word_embeddings=True,
    )
    base = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model = peft.get_peft_model(base, peft.LoraConfig(r=8, target_modules="all-linear")).train()
    optimizer = torch.optim.Adam([x for x in model.parameters() if x.requires_grad], fused=True)
    tokens = random_tokens(shapes)

    @wrap
    def loss_of(tokens):
        with torch.autocast(device, torch.bfloat16):
            return model(input_ids=tokens, labels=tokens, use_cache=False).loss

    def step():
        (loss := loss_of(tokens)).backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step


def random_tokens(shapes):
    return torch.randint(2, shapes["vocab_size"], (shapes["batch_size"], shapes["length"]))


def seconds_of(step):
    turns = [timed(lambda: [step() for _ in range(STEPS)][-1].item()) for _ in range(TURNS + 1)]
    return statistics.median(turns[1:]) / STEPS


def main(case, folder):
    shapes, best = json.loads(Path(folder, f"{case}.json").read_text()), float("inf")
    if {"gpu": "cuda"}.get(shapes["platform"], shapes["platform"]) != device:
        print(json.dumps({"fault": "It cannot use this chip."}))
        return
    modes = {"eager": lambda function: function}
    if device != "cpu":  # The tiny models of a CPU are not worth it.
        modes["compiled"] = torch.compile
    for mode, wrap in modes.items():
        with torch.device(device):
            step = {"dsi": dsi, "lora": lora}[case](shapes, wrap)
        if (seconds := seconds_of(step)) < best:
            print(json.dumps({"seconds": (best := seconds), "mode": mode}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

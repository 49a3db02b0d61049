"""Writes decoders.npz from transformers and PEFT. Run it where those and PyTorch are installed."""

import tempfile
from pathlib import Path

import numpy as np
import peft
import torch
import transformers

SHAPE = {"vocab_size": 105, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
SHAPE |= {"num_attention_heads": 4, "num_key_value_heads": 2, "eos_token_id": 0, "bos_token_id": 0}
STRETCHED = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0, "low_freq_factor": 1.0}
STRETCHED |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
CONFIGS = {
    "llama": transformers.LlamaConfig(
        **SHAPE, head_dim=8, rope_parameters=STRETCHED, attention_bias=True, mlp_bias=True
    ),
    "qwen2": transformers.Qwen2Config(**SHAPE, tie_word_embeddings=True),
    "qwen3": transformers.Qwen3Config(**SHAPE, head_dim=8),
}
TOKENS = torch.tensor(np.random.default_rng(0).integers(1, 105, (1, 24)))
PUBLISHED = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [
    "What is the capital of Japan?",
    "Name three colours, and then say which one you prefer.",
]


def randomised(model, only=""):
    """Large weights, with biases and norms that are not at their first values."""
    for name, weights in model.named_parameters():
        if only in name:
            weights.copy_(torch.randn_like(weights) * 0.3 + ("norm" in name))
    return model.eval()


def files_of(model, prefix):
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        files = (file for file in Path(folder).iterdir() if file.suffix != ".md")
        return {f"{prefix}/{file.name}": np.fromfile(file, np.uint8) for file in files}


def main():
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    found = {"tokens": TOKENS.numpy()}
    for kind, config in CONFIGS.items():
        model = randomised(transformers.AutoModelForCausalLM.from_config(config))
        for weights in model.parameters():
            weights.data = weights.data.bfloat16()
        found |= files_of(model, kind)
        found[f"{kind} logits"] = model.float()(TOKENS).logits.numpy()
    adapted = peft.get_peft_model(
        model, peft.LoraConfig(r=2, lora_alpha=2, target_modules="all-linear")
    )
    found["adapter logits"] = randomised(adapted, "lora_")(TOKENS).logits.numpy()
    found |= {k: x for k, x in files_of(adapted, "adapter").items() if k.endswith("safetensors")}

    tokenizer = transformers.AutoTokenizer.from_pretrained(PUBLISHED)
    model = transformers.AutoModelForCausalLM.from_pretrained(PUBLISHED, dtype=torch.float32)
    for number, prompt in enumerate(PROMPTS):
        turns = [{"role": "user", "content": prompt}]
        inputs = tokenizer.apply_chat_template(
            turns, add_generation_prompt=True, return_tensors="pt"
        )
        written = model.generate(**inputs, max_new_tokens=16, do_sample=False)[0].numpy()
        found[f"prompt {number}"], found[f"response {number}"] = np.split(
            written, [inputs["input_ids"].shape[1]]
        )
    np.savez_compressed(Path(__file__).with_name("decoders.npz"), **found)


if __name__ == "__main__":
    main()

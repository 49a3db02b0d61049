"""The side of transformers and PEFT in language.py."""

import sys

import peft
import torch
import transformers
from harness import serve
from language import PAIRS, RESPONSE_TOKENS, STORIES


def prompt_of(tokenizer, text):
    turns = [{"role": "user", "content": text}]
    return tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)


def lora_step(model, tokenizer):
    """The responses all end in one column, so the logits of the prompts need not be computed."""
    texts = [
        prompt_of(tokenizer, prompt) + response + tokenizer.eos_token for prompt, response in PAIRS
    ]
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    lengths = torch.tensor([len(tokenizer.encode(response)) + 1 for _, response in PAIRS])
    most = int(lengths.max())
    labels = batch.input_ids[:, -most:].masked_fill(
        torch.arange(most) < most - lengths[:, None], -100
    )
    optimizer = torch.optim.Adam(
        [x for x in model.parameters() if x.requires_grad], 2e-3, fused=True
    )

    def run(steps):
        for _ in steps:
            logits = model(**batch, logits_to_keep=most + 1, use_cache=False).logits[:, :-1]
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return {"loss": loss.item()}

    return run


def decode(model, tokenizer):
    model = model.merge_and_unload().eval()
    batch = tokenizer(
        [prompt_of(tokenizer, text) for text in STORIES], padding=True, return_tensors="pt"
    )

    def run(_):
        with torch.inference_mode():
            written = model.generate(**batch, max_new_tokens=RESPONSE_TOKENS, do_sample=False)
        return {"tokens": written[:, batch.input_ids.shape[1] :].numel()}

    return run


if __name__ == "__main__":
    case, name, dtype = sys.argv[1:]
    base = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=getattr(torch, dtype))
    adapted = peft.get_peft_model(
        base, peft.LoraConfig(r=8, lora_alpha=8, target_modules="all-linear")
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    serve({"lora_step": lora_step, "decode": decode}[case](adapted, tokenizer), dtype=dtype)

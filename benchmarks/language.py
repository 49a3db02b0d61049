"""Times a language model against transformers and PEFT, each side in a process of its own.

lora_step   Adam steps of LoRA of rank 8 on every linear layer, on eight short pairs of a prompt and
            a response in the model's chat template. Ours packs them, and computes the template's
            system prompt once. The peer pads them, and computes only the responses' logits.
decode      32 greedy tokens after each of eight prompts, with LoRA, which only the peer merges

Each side counts in whichever of float32 and bfloat16 is faster for it. Compiling is timed apart.
"""

import argparse
import json
import sys

from harness import TORCH_PEER, Side, fastest, peer_python, suits_bfloat16, warm_seconds

ANIMALS = ["fox", "whale", "brave mouse", "lost dog", "very old owl", "cat", "young bear", "horse"]
PAIRS = [(f"Sort the {name} into its home.", f"The {name} lives in the woods.") for name in ANIMALS]
STORIES = [f"Write a long story about a {name}." for name in ANIMALS]
RESPONSE_TOKENS = 32
STEPS = {"lora_step": 4, "decode": 1}  # In a turn.


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--cases", nargs="+", choices=STEPS, default=[*STEPS])
    parser.add_argument("--rounds", type=int, default=3, help="timed turns")
    parser.add_argument("--json", action="store_true", help="end with a line of JSON")
    flags = parser.parse_args()

    peer, dtypes = peer_python("torch", TORCH_PEER), ["float32", "bfloat16"]
    peers_types, ratios = dtypes if suits_bfloat16(peer) else ["float32"], {}
    for case in flags.cases:
        ours = [
            Side(sys.executable, "language_ours.py", case, flags.model, each) for each in dtypes
        ]
        theirs = [Side(peer, "language_torch.py", case, flags.model, each) for each in peers_types]
        ours, theirs = fastest(ours, theirs, STEPS[case], flags.rounds)
        ratios[case] = warm_seconds(theirs) / warm_seconds(ours)
        print(
            f"{case}: {ratios[case]:.2f}x. A turn takes {warm_seconds(ours):.2f} s against "
            f"{warm_seconds(theirs):.2f} s, after {ours[0]['compile_seconds']:.1f} s of compiling; "
            f"peak memory {ours[-1]['peak_bytes'] / 1e9:.2f} against "
            f"{theirs[-1]['peak_bytes'] / 1e9:.2f} GB; "
            f"in {ours[0]['dtype']} against {theirs[0]['dtype']}",
            flush=True,
        )
    if flags.json:
        print(json.dumps({"ratios": ratios}))


if __name__ == "__main__":
    main()

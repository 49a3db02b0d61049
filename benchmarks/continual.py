"""Times continual classification against Avalanche and PyTorch, each side in a process of its own.

finetune, ewc, er, agem   the whole loop of small/split_mnist.gin, scoring included, against
                          Avalanche. Ours also writes its run folder. Compiling is timed apart,
                          and `first_run` is the lowest ratio of a first run, compiling included.
resnet18                  SGD steps on 64 images of 32 x 32, against transformers on PyTorch
distilbert                Adam steps on 32 texts of 128 tokens, against the same

In the last two, each side counts in whichever of float32 and bfloat16 is faster for it.
"""

import argparse
import json
import statistics
import sys

from harness import TORCH_PEER, Side, fastest, peer_python, suits_bfloat16, warm_seconds

LOOPS = ["finetune", "ewc", "er", "agem"]
STEPS = {"resnet18": 10, "distilbert": 2}  # In a turn.
DTYPES = ["float32", "bfloat16"]
AVALANCHE = ["torch==2.14.1", "torchvision==0.29.1", "avalanche-lib==0.6.0"]


def compare(case, flags):
    """Each side's figures for every turn. A turn of a loop is one whole run, with its own seed."""
    if case in LOOPS:
        peer = peer_python("avalanche", AVALANCHE)
        given = case, flags.data_dir, flags.images, flags.epochs
        ours = [Side(sys.executable, "continual_ours.py", *given)]
        theirs = [Side(peer, "continual_avalanche.py", *given)]
    else:
        peer = peer_python("torch", TORCH_PEER)
        peers_types = DTYPES if suits_bfloat16(peer) else ["float32"]
        ours = [Side(sys.executable, "continual_ours.py", case, dtype) for dtype in DTYPES]
        theirs = [Side(peer, "continual_torch.py", case, dtype) for dtype in peers_types]
    return fastest(ours, theirs, STEPS.get(case, 1), flags.rounds)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data-dir", default="", help="has mnist.npz or fashion_mnist.npz")
    parser.add_argument("--images", choices=["MNIST", "Fashion-MNIST"], default="MNIST")
    parser.add_argument("--epochs", type=int, default=5, help="over each task of a loop")
    parser.add_argument("--cases", nargs="+", choices=[*LOOPS, *STEPS], default=[*LOOPS, *STEPS])
    parser.add_argument("--rounds", type=int, default=2, help="timed turns")
    parser.add_argument("--json", action="store_true", help="end with a line of JSON")
    flags = parser.parse_args()
    if set(flags.cases) & set(LOOPS) and not flags.data_dir:
        parser.error("the loops need --data-dir")

    ratios, first_runs, details = {}, {}, {}
    for case in flags.cases:
        sides = ours, theirs = compare(case, flags)
        ratios[case], details[case] = (
            warm_seconds(theirs) / warm_seconds(ours),
            {"ours": ours, "peer": theirs},
        )
        line = (
            f"{case}: {ratios[case]:.2f}x. A turn takes {warm_seconds(ours):.2f} s against "
            f"{warm_seconds(theirs):.2f} s, after {ours[0]['compile_seconds']:.1f} s of compiling; "
            f"peak memory {ours[-1]['peak_bytes'] / 1e9:.2f} against "
            f"{theirs[-1]['peak_bytes'] / 1e9:.2f} GB"
        )
        if case in LOOPS:
            scores = ([turn["accuracy"] for turn in side] for side in sides)
            shown = (f"{statistics.mean(x):.1f} ± {statistics.stdev(x):.1f}" for x in scores)
            line += "; accuracy {} against {}".format(*shown)
            first_runs[case] = theirs[0]["seconds"] / ours[0]["seconds"]
            line += f"; a first run {first_runs[case]:.2f}x"
        else:
            line += f"; in {ours[0]['dtype']} against {theirs[0]['dtype']}"
        print(line, flush=True)
    if flags.json:
        ratios |= {"first_run": min(first_runs.values())} if first_runs else {}
        print(json.dumps({"ratios": ratios, "first_runs": first_runs, "details": details}))


if __name__ == "__main__":
    main()

"""Times the DSI train step against transformers on PyTorch.

Both sides train T5-small and a head of 50,000 docids with Adafactor and dropout 0.1, on the same
batches of 128 examples, in turns and each in a process of its own. The peer runs with and
without torch.compile, and the faster counts. The cases:

  float32, bfloat16   documents only, 32 tokens each
  mixture             float32 on documents and queries at r = 2; the peer pads to the longest row
  best                each side in whichever of float32 and bfloat16 is faster for it

On a CPU with no units for bfloat16, a step of the peer in that type can take many minutes. So a
trial product comes first, and if it is several times slower there, only our side takes that case.
"""

import argparse
import json
import statistics
import sys
import tempfile

from harness import TORCH_PEER, Side, peer_python, suits_bfloat16

CASES = ["float32", "bfloat16", "mixture"]
WARM_UP = 1


def compare(case, flags, peer):
    """Returns each side's figures for every round, the peer's in its faster mode, if any."""
    steps = range(WARM_UP + flags.rounds * flags.steps)
    with tempfile.TemporaryDirectory() as folder:
        arguments = (case, flags.model, folder)
        ours = Side(sys.executable, "dsi_step_ours.py", *arguments, len(steps), flags.data_dir)
        modes = flags.peer_modes if peer else []
        sides = [ours, *(Side(peer, "dsi_step_torch.py", *arguments, mode) for mode in modes)]
        starts = steps[WARM_UP :: flags.steps]
        turns = [steps[:WARM_UP], *(steps[at : at + flags.steps] for at in starts)]
        figures = [
            [side.run(turn) | side.facts | {"steps": len(turn)} for side in sides] for turn in turns
        ]
        for side in sides:
            side.close()
    ours, *theirs = zip(*figures[1:], strict=True)
    return ours, min(theirs, key=lambda rounds: per_step(rounds, "seconds"), default=None)


def per_step(rounds, figure):
    return statistics.median(each[figure] / each["steps"] for each in rounds)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data-dir", default="", help="a BEIR folder (default: the API docs)")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--rounds", type=int, default=3, help="timed turns")
    parser.add_argument("--steps", type=int, default=10, help="in a turn; the engine takes ten")
    modes = ["eager", "compiled"]
    parser.add_argument("--peer-modes", nargs="+", choices=modes, default=modes)
    parser.add_argument("--json", action="store_true", help="end with a line of JSON")
    flags = parser.parse_args()

    peer, ratios, details = peer_python("torch", TORCH_PEER), {}, {}
    for case in flags.cases:
        if case == "bfloat16" and not suits_bfloat16(peer):
            ours, _ = compare(case, flags, None)
            details[case] = {"ours": ours}
            print(
                f"{case}: our step {per_step(ours, 'seconds'):.2f} s; peak memory "
                f"{ours[-1]['peak_bytes'] / 1e9:.2f} GB. The peer is left out: on this CPU its "
                "bfloat16 is far slower than its float32.",
                flush=True,
            )
            continue
        ours, theirs = compare(case, flags, peer)
        our_step, their_step = per_step(ours, "seconds"), per_step(theirs, "seconds")
        ratios[case], details[case] = their_step / our_step, {"ours": ours, "peer": theirs}
        print(
            f"{case}: {ratios[case]:.2f}x, on {ours[0]['device']} and {theirs[0]['device']}. "
            f"Step {our_step:.2f} s against {their_step:.2f} s, {theirs[0]['mode']}; peak memory "
            f"{ours[-1]['peak_bytes'] / 1e9:.2f} against {theirs[-1]['peak_bytes'] / 1e9:.2f} GB; "
            f"input pipeline {per_step(ours, 'input_seconds') / our_step:.2%} of a step.",
            flush=True,
        )
    if {"float32", "bfloat16"} <= details.keys():
        types = details["float32"], details["bfloat16"]
        our_step, their_step = (
            min(per_step(each[side], "seconds") for each in types if side in each)
            for side in ("ours", "peer")
        )
        ratios["best"] = their_step / our_step
        print(f"best: {ratios['best']:.2f}x. Step {our_step:.2f} s against {their_step:.2f} s.")
    if flags.json:
        print(json.dumps({"ratios": ratios, "details": details}))


if __name__ == "__main__":
    main()

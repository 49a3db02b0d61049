"""Times reweighting by SAMA, at one meta step in five, against plain training and against Betty.

mlp        that of small/pruning.gin: 784-256-256-10, on batches of 64
resnet18   on batches of 64 images of 32 x 32, without Betty

All take SGD with momentum on random images, each in a process of its own.
"""

import argparse
import json
import statistics
import sys

from harness import Side, peer_python

STEPS = {"mlp": 1000, "resnet18": 20}  # In a turn.
# The releases of Betty that have SAMA declare Python below 3.11, but run on it.
BETTY = ["--ignore-requires-python", "betty-ml==0.2.1", "torch==2.13.0", "numpy==2.3.5"]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cases", nargs="+", choices=STEPS, default=[*STEPS])
    parser.add_argument("--rounds", type=int, default=5, help="timed turns")
    parser.add_argument("--json", action="store_true", help="end with a line of JSON")
    flags = parser.parse_args()
    ratios = {}
    for case in flags.cases:
        sides = {way: Side(sys.executable, "sama_ours.py", case, way) for way in ("plain", "sama")}
        if case == "mlp":
            sides["betty"] = Side(peer_python("betty", BETTY), "sama_betty.py")
        size = STEPS[case]
        turns = [
            {way: side.run(range(n * size, (n + 1) * size)) for way, side in sides.items()}
            for n in range(flags.rounds + 1)
        ]
        step = {
            way: statistics.median(t[way]["seconds"] for t in turns[1:]) / size for way in sides
        }
        for way, side in sides.items():
            side.close()
            peak = turns[-1][way]["peak_bytes"] / 1e9
            print(f"{case}, {way}: {1000 * step[way]:.2f} ms a step, peak memory {peak:.2f} GB")
        ratios |= {f"{case}_over_{way}": step[way] / step["sama"] for way in sides if way != "sama"}
    print(json.dumps({"ratios": ratios} if flags.json else ratios))


if __name__ == "__main__":
    main()

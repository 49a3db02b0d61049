"""The first thing to run on a GPU or a TPU. It needs no network, no weights and no TensorFlow.

It checks each kind of step against the CPU's float32 result, in float32 and in bfloat16. It then
times T5-Base's DSI step and the LoRA step of a decoder of Llama 3.2 1B's shape, in bfloat16 on one
chip, beside PyTorch where that is installed. It prints both tables as Markdown, and ends with
status 1 if a check fails or one of our steps does not run. On a CPU, the timed models are tiny.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
# How far a step's change of the weights may be from the CPU's, as a share of that change's length.
# float32 is asked for in full precision. bfloat16 keeps eight bits of each operand.
TOLERANCE = {"float32": 0.01, "bfloat16": 0.25}
TIMED = {"dsi": "DSI step", "lora": "LoRA step"}
LAST_SECONDS = 10  # Are kept for stopping what still runs, and for the tables.


def last_report(deadline, python, script, *arguments, **variables):
    """Runs a script until the deadline. Returns its last line of JSON, or why it wrote none."""
    command = [str(part) for part in (python, HERE / script, *arguments)]
    path = os.pathsep.join(filter(None, [str(HERE.parent), os.getenv("PYTHONPATH")]))
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": path} | variables
    try:
        seconds = max(deadline - time.monotonic(), 0)
        done = subprocess.run(command, capture_output=True, env=environment, timeout=seconds)
        output, fault = done.stdout, "It failed."
        if done.returncode:
            print(done.stderr.decode(errors="replace"), file=sys.stderr)
    except subprocess.TimeoutExpired as expired:
        output, fault = expired.stdout or b"", "It ran out of time."
    lines = [line for line in output.splitlines() if line.startswith(b"{")]
    return json.loads(lines[-1]) if lines else {"fault": fault}


def differences(folder):
    """Returns, for each kind of step and each type, its distance from the CPU's float32 result."""
    found = {}
    for file in sorted(Path(folder, "cpu", "float32").glob("*.npy")):
        expected, found[file.stem] = np.load(file), {}
        for dtype in TOLERANCE:
            own = Path(folder, "chip", dtype, file.name)
            gap = np.linalg.norm(np.load(own) - expected) if own.exists() else np.nan
            found[file.stem][dtype] = float(gap / np.linalg.norm(expected))
    return found


def failures(found):
    """Returns the checks that are too far off, or whose result is missing or not a number."""
    pairs = ((name, dtype, gap) for name, own in found.items() for dtype, gap in own.items())
    return [f"{name} in {dtype}" for name, dtype, gap in pairs if not gap <= TOLERANCE[dtype]]


def tables(device, found, times):
    lines = [f"On {device}.", "", "| Step | Difference in float32 | In bfloat16 |", "|---|---|---|"]
    lines += [f"| {name} | {x['float32']:.1e} | {x['bfloat16']:.1e} |" for name, x in found.items()]
    lines += ["", "| Case | Ours | Compiling | Share of peak | PyTorch | Ratio |", "|---" * 6 + "|"]
    for case, (ours, peer) in times.items():
        cells = [f"{TIMED[case]}: {ours.get('about', '')}", ours.get("fault"), "", ""]
        if "seconds" in ours:
            share = f"{ours['share']:.1%}" if ours["share"] else "Not known"
            cells[1:] = f"{1000 * ours['seconds']:.1f} ms", f"{ours['compiling']:.0f} s", share
        cells.append(peer.get("fault") or f"{1000 * peer['seconds']:.1f} ms, {peer['mode']}")
        ratio = ratio_of(ours, peer)
        lines.append(f"| {' | '.join(cells)} | {f'{ratio:.2f}x' if ratio else ''} |")
    return "\n".join(lines) + "\n"


def ratio_of(ours, peer):
    return peer["seconds"] / ours["seconds"] if "seconds" in ours.keys() & peer.keys() else None


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    has_torch = importlib.util.find_spec("torch")
    parser.add_argument("--minutes", type=float, default=8, help="after which it stops")
    parser.add_argument("--out", type=Path, help="a file for the tables")
    parser.add_argument("--teraflops", type=float, default=0, help="the chip's peak in bfloat16")
    parser.add_argument("--checks", nargs="+", default=[], help="only these kinds of step")
    parser.add_argument(
        "--peer", default=has_torch and sys.executable, help="a Python with PyTorch and PEFT"
    )
    parser.add_argument("--json", action="store_true", help="end with a line of JSON")
    flags = parser.parse_args()

    end = time.monotonic() + 60 * flags.minutes - LAST_SECONDS

    def ours(*arguments, **variables):
        return last_report(end, sys.executable, *arguments, **variables)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        script, checks = "accelerator_checks.py", flags.checks
        on_cpu = pool.submit(ours, script, f"{folder}/cpu", "float32", *checks, JAX_PLATFORMS="cpu")
        reports = [ours(script, f"{folder}/chip", ",".join(TOLERANCE), *checks), on_cpu.result()]
        found = differences(folder)
        ours_timed = {c: ours("accelerator_ours.py", c, folder, flags.teraflops) for c in TIMED}
        times = {}
        for left, (case, own) in zip((2, 1), ours_timed.items(), strict=True):
            peer = {"fault": "Not run"}
            if flags.peer and "seconds" in own:  # Each gets an equal share of the time left.
                deadline = time.monotonic() + (end - time.monotonic()) / left
                peer = last_report(deadline, flags.peer, "accelerator_torch.py", case, folder)
            times[case] = own, peer

    text = tables(reports[0].get("device", "an unknown device"), found, times)
    print(text)
    if flags.out:
        flags.out.write_text(text)
    if flags.json:
        ratios = {case: ratio for case, pair in times.items() if (ratio := ratio_of(*pair))}
        print(json.dumps({"ratios": ratios, "differences": found}))
    failed = failures(found) + [TIMED[case] for case, own in ours_timed.items() if "fault" in own]
    failed += ["the checks, which did not all run"] * any("fault" in each for each in reports)
    if failed:
        sys.exit(f"These failed: {'; '.join(failed)}.")


if __name__ == "__main__":
    main()

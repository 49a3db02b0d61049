"""`python -m lljax.train`, in this process and in miniature."""

import argparse
import re
from pathlib import Path
from unittest import mock

from lljax import config, packaged, train
from lljax.flags import parse_with_gin_flags

# Than smoke.gin, and for the sources of data that it replaces.
_SMALLER = """
TRAIN_STEPS = 4
BeirSplit.first_size = 24
BeirSplit.update_size = 8
BeirSplit.updates = 1
GeneratedCorpora.updates = 1
MsMarco.first_size = 24
MsMarco.update_size = 8
MsMarco.updates = 1
MsMarco.cut_for = 1
StandardSequence.words = 1
ApiDocs.sizes = (24, 8, 8)
"""


def run(words):
    """Checks the flags as they are typed. Then trains under smoke.gin, and a sweep's first run.

    The run's folder stays the command's, and so does its data if the command names any.
    """
    if "--gin_file=smoke.gin" in words:
        return train.main(words)
    flags = parse_with_gin_flags(argparse.ArgumentParser(), [w for w in words if "--gin" in w])
    source = flags.gin_file, flags.gin_bindings, flags.gin_search_paths
    whole, _ = config.load_experiment(*source)

    kept = ["MODEL_DIR"]
    if any(word.startswith("--gin.DATA_DIR=") for word in words):
        kept += ["CORPORA", "TASKS", "DOMAINS", "CORPUS", "LANGUAGE_TASKS"]
    if any("MIXTURE_OR_TASK_NAME" in word for word in words):
        kept += ["LANGUAGE_TASKS", "MAX_LENGTH"]
    if not {*flags.gin_file} <= {*packaged.names()}:  # The page's own model may need its size.
        kept += ["IMAGE_SIZE"]
    smoke = (packaged.PACKAGED / "smoke.gin").read_text("utf-8")
    smoke = re.sub(rf"(?m)^({'|'.join(kept)}) = .*", "", smoke)
    Path("miniature.gin").write_text(smoke + _SMALLER, "utf-8")
    # A gin file of the page's own comes after it, and so has its effect.
    last = max(words.index(f"--gin_file={f}") for f in flags.gin_file if f in packaged.names())
    words = [*words[: last + 1], "--gin_file=miniature.gin", *words[last + 1 :]]
    if sweep := whole.sweep:
        first, *others = sweep.variants
        words += [f"--gin.Sweep.leave_out={[*sweep.leave_out, *others]}"]
        grid = {key: values[:1] for key, values in sweep.grid.get(first, {}).items()}
        words += [f"--gin.Sweep.grid={ {first: grid} }", f"--gin.Sweep.seeds={[*sweep.seeds[:1]]}"]
        words += [f"--gin.Sweep.orders={[*sweep.orders[:1]]}"] if sweep.orders else []
    # The overlay sets more than any one study reads.
    with mock.patch("lljax.config.effects.check_effects"):
        train.main(words)

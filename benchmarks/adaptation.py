"""Times coarse local adaptation against that of each example, on 500 test examples.

Both take 30 steps on 32 examples from one memory, with the two-layer BERT. The time is that of the
whole evaluation: loading the model, keys, neighbours, adaptation and prediction. Each kind first
answers a few examples, so that compiling is not counted.
"""

import argparse
import json
import tempfile
import time

from harness import peak_bytes

from lljax import process

process.set_up()

from lljax import streams  # noqa: E402
from lljax.data.tasks import TextSets  # noqa: E402
from lljax.problems.adapting import Adapting  # noqa: E402
from lljax.training import Run  # noqa: E402


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", required=True, help="a folder with ag_news/")
    parser.add_argument("--examples", type=int, default=500)
    parser.add_argument("--length", type=int, default=32, help="tokens of an example")
    parser.add_argument("--json", action="store_true", help="end with a line of JSON")
    flags = parser.parse_args()
    study = streams.StreamStudy(
        TextSets(flags.data_dir, names=["AGNews"], test_size=flags.examples),
        "google/bert_uncased_L-2_H-128_A-2",
        # It is trained as MbPA++ is, and scored once by the quicker kind of adaptation.
        streams.MbpaPlusPlus(streams.Diversity(0.1), streams.LocalAdaptation(coarse=True)),
        learning_rate=5e-4,
        max_length=flags.length,
        score_dev=False,
    )
    seconds = {}
    with tempfile.TemporaryDirectory() as path, Run(path) as run:
        [stage] = study.check(run)
        study.run(run)
        runtime, examples, folder = stage.runtime, stage.data.examples("test"), Run.open(path)
        model, memory = (folder.artifact(stage.name, phase) for phase in ("train", "memory"))
        for kind in ("coarse", "each"):
            settings = streams.LocalAdaptation(coarse=kind == "coarse")
            predictor = Adapting(model, memory, settings)
            for some in (examples.inputs[:4], examples.inputs):
                before, start = peak_bytes(), time.perf_counter()
                rows = runtime.format.rows(some)
                logits = predictor.start(runtime)(rows, None).logits
                seconds[kind] = time.perf_counter() - start
            score = runtime.format.scores(examples, rows, logits, 0, None)
            print(
                f"{kind}: {seconds[kind]:.2f} s for {len(some)} examples, accuracy "
                f"{score['accuracy']:.1f}; peak memory {before / 1e9:.2f} GB after 4, and "
                f"{peak_bytes() / 1e9:.2f} GB after all",
                flush=True,
            )
    ratio = seconds["each"] / seconds["coarse"]
    print(json.dumps({"ratios": {"coarse": ratio}}) if flags.json else f"{ratio:.0f}x")


if __name__ == "__main__":
    main()

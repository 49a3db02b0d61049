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
        streams.MbpaPlusPlus(streams.Diversity(0.1)),
        learning_rate=5e-4,
        max_length=flags.length,
    )
    seconds = {}
    with tempfile.TemporaryDirectory() as folder, Run(folder) as run:
        [stage] = study.check(run)
        study.rehearse([stage])  # Trains, and scores nothing.
        stage.remember(stage.memory.selection, None)
        runtime, examples = stage.runtime, stage.examples("test")
        for kind in ("coarse", "each"):
            settings = streams.LocalAdaptation(coarse=kind == "coarse")
            predictor = Adapting(stage.model, stage.kept_memory, settings)
            for some in (examples.inputs[:4], examples.inputs):
                before, start = peak_bytes(), time.perf_counter()
                rows = runtime.format.rows(some)
                logits = predictor.start(runtime)(rows, None).logits
                seconds[kind] = time.perf_counter() - start
            score = runtime.format.scores(examples, rows, logits, 0, 0, stage.metric)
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

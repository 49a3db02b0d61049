"""Scores methods on what a language model keeps over four unlike stages, and on what they cost.

Runs are kept in --work, so the same command resumes. It ends with a table, in which "Learnt" is the
mean of each stage's exact match when it was learnt, "Final" the same after the last stage, and
"General" the share of general questions whose response has the right answer. "Seconds" are those of
training and of writing memories, without compiling, scoring or the general memory.
"""

import argparse
import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import HERE, compile_clock

from lljax import process

process.set_up(cache_all=True)
sys.path.append(str(HERE.parent / "examples"))

import language_tasks  # noqa: E402
from o_lora import OLora  # noqa: E402

from lljax import Run, methods  # noqa: E402
from lljax.data.tasks import Benchmark  # noqa: E402
from lljax.language import LanguageStudy  # noqa: E402
from lljax.memory import PerClass  # noqa: E402

METHODS = {
    "lora": {"method": methods.Finetune()},
    "genmem": {"method": methods.SelfRehearsal()},
    "er": {"method": methods.ExperienceReplay(PerClass(10))},
    "ewc": {"method": methods.Ewc(1.0, examples=32)},
    "sam": {"method": methods.Sam(0.05)},
    "o_lora": {"method": OLora()},
}
COSTLY_PHASES = ("train", "generator", "memory", "fisher")


class TimedRun(Run):
    """Keeps the seconds of each phase that it runs in `seconds.json`."""

    compiling = staticmethod(compile_clock())

    def map(self, stage, phase, inputs, compute):
        return self._timed(super().map, stage, phase, inputs, compute)

    def fit(self, stage, phase, fit):
        return self._timed(super().fit, stage, phase, fit)

    def seconds(self):
        file = self.folder / "seconds.json"
        return json.loads(file.read_text()) if file.exists() else {}

    def _timed(self, run, stage, phase, *rest):
        start = time.perf_counter() - self.compiling()
        artifact = run(stage, phase, *rest)
        taken = {f"{stage}/{phase}": time.perf_counter() - self.compiling() - start}
        (self.folder / "seconds.json").write_text(json.dumps(taken | self.seconds()))
        return artifact


def figures(study, folder, others):
    # Only what depends on the base model alone is taken over, so each method pays for its own fits.
    reuse = [each for each in others if each != folder and (each / "results.json").exists()]
    with TimedRun(folder, reuse, explain_reuse=False) as run:
        results = study.run(run)
    scores = results["metrics"]["exact_match"]
    base, *_, last = (
        each["probes"]["general.jsonl"]["contains_answer"] for each in results["general"]
    )
    seconds = sum(x for name, x in run.seconds().items() if name.split("/")[1] in COSTLY_PHASES)
    print(folder.name, np.round(scores["matrix"][-1]), f"general {last:.0f} of {base:.0f}")
    return {
        "Learnt": scores["learning"],
        "Final": scores["average"],
        "General": last,
        "Seconds": seconds,
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data-dir", required=True, help="has the folders clinc150 and ag_news")
    parser.add_argument("--work", type=Path, default=Path("runs/language_quality"))
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=[*METHODS])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    flags = parser.parse_args()

    (work := flags.work / flags.split).mkdir(parents=True, exist_ok=True)
    language_tasks.write_general_questions(work / "general.jsonl", flags.split)
    tasks = Benchmark("four unlike stages", language_tasks.tasks(flags.data_dir, flags.split))
    study = LanguageStudy(tasks, flags.model, probes=[str(work / "general.jsonl")])
    table = {}
    for name in flags.methods:
        runs = []
        for seed in flags.seeds:
            others = [*work.glob(f"{name}_*")]
            own = replace(study, seed=seed, **METHODS[name])
            runs.append(figures(own, work / f"{name}_{seed}", others))
        table[name] = {key: np.array([run[key] for run in runs]) for key in runs[0]}
    for name, columns in table.items():
        cells = [
            f"{key} {values.mean():.1f} ± {values.std():.1f}" for key, values in columns.items()
        ]
        print(f"{name:8}", "  ".join(cells))
    print(f"For paired intervals, run: lljax report {work}/*_*")


if __name__ == "__main__":
    main()

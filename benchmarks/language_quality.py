"""Scores methods on what a language model keeps over four unlike stages, and on what they cost.

Runs are kept in --work, so the same command resumes, and the table has every finished run there.
"Learnt" is the mean of each stage's exact match when it was learnt, and "Final" the same after the
last stage. "General" is the share of general questions whose response has the right answer. Each
difference from generative memory has a 95% interval, from a paired bootstrap over the examples.
"Training" has the seconds of training and of writing memories, and "With scoring" adds the study's
scores after each stage. Neither has compiling, or what depends on the base model alone.
"""

import argparse
import itertools
import json
import sys
import time
from collections import Counter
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
from lljax.data.conversations import read_texts  # noqa: E402
from lljax.data.tasks import Benchmark  # noqa: E402
from lljax.language import LanguageStudy  # noqa: E402
from lljax.language.scores import last_responses  # noqa: E402
from lljax.memory import PerClass  # noqa: E402
from lljax.problems.responses import response_scores  # noqa: E402
from lljax.problems.writing import base_model  # noqa: E402

METHODS = {
    "lora": {"method": methods.Finetune()},
    "genmem": {"method": methods.SelfRehearsal()},
    "er": {"method": methods.ExperienceReplay(PerClass(10))},
    "ewc": {"method": methods.Ewc(1.0, examples=32)},
    "sam": {"method": methods.Sam(0.05)},
    "o_lora": {"method": OLora()},
}
COSTLY_PHASES = ("train", "generator", "memory", "fisher")
OUTCOME = "outcome.json"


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


def outcome(study, folder, questions, others):
    """Runs a study, and returns its costs and whether its last model is right on each example."""
    # Only what depends on the base model alone is taken over, so each method pays for its own fits.
    reuse = [each for each in others if (each / OUTCOME).exists()]
    with TimedRun(folder, reuse, explain_reuse=False) as run:
        results = study.run(run)
        runtime = run.runtime(study.problem, study.eval_batch_size)
    params = runtime.load(Run.open(folder).artifact(study.tasks.tasks[-1].name, "train"))
    seconds = Counter()
    for name, taken in run.seconds().items():
        seconds[name.split("/")[1]] += taken
    training = sum(seconds[phase] for phase in COSTLY_PHASES)
    return {
        "learnt": results["metrics"]["exact_match"]["learning"],
        "final": [each_score(runtime, params, t.test, "exact_match") for t in study.tasks.tasks],
        "general": [each_score(runtime, params, questions, "contains_answer")],
        "divergence": results["general"][-1]["divergence"],
        "seconds": [training, training + seconds["scores"] + seconds["general"]],
    }


def each_score(runtime, params, examples, measure):
    conversations = [each.messages for each in examples]
    responses = last_responses(runtime, params, conversations)
    pairs = zip(responses, conversations, strict=True)
    return [response_scores([text], [messages[-1][1]])[measure] for text, messages in pairs]


def difference(runs, ours, key):
    """Returns the mean difference on the seeds that both have, with its paired interval."""
    if runs is ours or not (seeds := runs.keys() & ours.keys()):
        return ""
    generator, by_stage = np.random.default_rng(0), []
    for stage in range(len(runs[min(seeds)][key])):
        gaps = [np.subtract(runs[n][key][stage], ours[n][key][stage]) for n in seeds]
        by_stage.append(np.mean(gaps, 0))
    draws = [generator.choice(gaps, (10_000, len(gaps))).mean(1) for gaps in by_stage]
    low, high = np.percentile(np.mean(draws, 0), [2.5, 97.5])
    return f"{np.mean([*map(np.mean, by_stage)]):+.1f} ({low:+.1f} to {high:+.1f})"


def print_table(work):
    def of(name):
        files = work.glob(f"{name}_[0-9]*/{OUTCOME}")
        return {file.parent.name.split("_")[-1]: json.loads(file.read_text()) for file in files}

    table = {name: runs for name in METHODS if (runs := of(name))}
    print("| Method | Seeds | Learnt | Stages | Final | Difference | General | Difference ", end="")
    print("| Divergence | Training | With scoring |\n" + "|---" * 11 + "|")
    for name, runs in table.items():
        ours, each = table.get("genmem", {}), [*runs.values()]
        stages = np.mean([[*map(np.mean, run["final"])] for run in each], 0)
        general, learnt, divergence = (
            np.mean([run[key] for run in each]) for key in ("general", "learnt", "divergence")
        )
        cells = [name, len(runs), f"{learnt:.1f}", ", ".join(f"{x:.0f}" for x in stages)]
        cells += [f"{stages.mean():.1f}", difference(runs, ours, "final")]
        cells += [f"{general:.1f}", difference(runs, ours, "general"), f"{divergence:.2f}"]
        cells += [f"{x:.0f} s" for x in np.min([run["seconds"] for run in each], 0)]
        print("|", " | ".join(map(str, cells)), "|")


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
    study, questions = LanguageStudy(tasks, flags.model), read_texts(work / "general.jsonl")
    for seed, name in itertools.product(flags.seeds, flags.methods):
        if not (file := work / f"{name}_{seed}" / OUTCOME).exists():
            own = replace(study, seed=seed, **METHODS[name])
            others = sorted(work.glob(f"{name}_*"))
            file.write_text(json.dumps(outcome(own, file.parent, questions, others)))
    runtime = Run(work).runtime(study.problem, study.eval_batch_size)
    base = each_score(runtime, base_model(runtime), questions, "contains_answer")
    print_table(work)
    print(f"The base model's general score is {np.mean(base):.1f}.")


if __name__ == "__main__":
    main()

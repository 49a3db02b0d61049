"""Every packaged method at a tiny size, and the studies on which the contract runs them."""

import importlib
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import optax
from flax import traverse_util

from lljax import Run, chain, continual, dsi, experts, language, methods, pretraining, streams
from lljax.data import GeneratedCorpora
from lljax.data.conversations import GeneratedLanguageTasks
from lljax.data.questions import GeneratedDomains
from lljax.data.tasks import GeneratedTasks
from lljax.data.texts import GeneratedText
from lljax.memory import Reservoir, WriteRate
from lljax.models import Lora
from lljax.training import Budget

MODELS = Path(__file__).parents[1] / "stored" / "format_2" / "models"
BERT, T5 = str(MODELS / "bert"), str(MODELS / "t5")
RECORDED = Path(__file__).with_name("recorded.json")
sys.path.append(str(Path(__file__).parents[2] / "examples"))

# Each task of a stream has 36 rows, so batches and intervals run across the boundary.
_STREAM = {"batch_size": 8, "interval": 16, "replay_size": 8, "max_length": 16}
_STREAM |= {"learning_rate": 0.05, "optimizer": "sgd", "score_dev": False, "allow_unused": True}
_BRIEF = dsi.Training(Budget(6), ratio=2)
STUDIES = {
    "classes": continual.ClassificationStudy(
        GeneratedTasks(tasks=2),
        scenario="class",
        learning_rate=0.1,
        steps=6,
        batch_size=8,
        hidden_sizes=[16],
        allow_unused=True,
    ),
    "stream": streams.StreamStudy(GeneratedTasks("text", tasks=2), BERT, **_STREAM),
    "spans": streams.StreamStudy(
        GeneratedDomains(), BERT, windows=streams.Windows(question_length=4), **_STREAM
    ),
    "docids": dsi.DsiStudy(
        GeneratedCorpora(first_size=8, update_size=4, updates=1),
        T5,
        dsi.ThesisRecipe(0.03, 16, "d", "q"),
        methods.Finetune(),
        _BRIEF,
        _BRIEF,
        batch_size=8,
        bm25=False,
        allow_unused=True,
    ),
    "masked_text": pretraining.ContinuedPretraining(
        GeneratedTasks("text", tasks=1),
        BERT,
        steps=6,
        learning_rate=0.01,
        batch_size=8,
        max_length=16,
        allow_unused=True,
    ),
    "language": language.LanguageStudy(
        GeneratedLanguageTasks(examples=16),
        "random:tiny",
        methods.Finetune(),
        optimizer="sgd",
        learning_rate=3.0,
        steps=6,
        row_length=32,
        general_prompts=2,
        dtype="float32",
        allow_unused=True,
    ),
    "next_tokens": importlib.import_module("own_study").Skills(
        methods.Finetune(), 20, optax.sgd(0.03)
    ),
}

_MEMORY = WriteRate(0.5)
_LOCAL = streams.LocalAdaptation(steps=2, neighbours=4, learning_rate=0.01, optimizer="sgd")
_COARSE = replace(_LOCAL, coarse=True)
_META = streams.MetaLoss(0.1, neighbours=4, group=8)
_TUNING = experts.Tuning(Lora(2), epochs=1, learning_rate=0.1)
# After one epoch, all questions go to one expert, and rounding in the generator decides to which.
_ROUTING = experts.Tuning(Lora(4), epochs=60, learning_rate=0.2)
_QUESTIONS = experts.DomainGenerator(
    "random:tiny",
    None,
    learning_rate=0.02,
    steps=300,
    length=16,
    markers=("zo", "zu"),
    prompts=("go",),
    samples=64,
    min_length=8,
    max_length=16,
)
_QUERIES = dsi.QueryGenerator(
    budget=Budget(4),
    decoding=dsi.QueryDecoding("sample", per_document=2, max_length=4),
    prompt="ask:",
    input_length=16,
    batch_size=8,
)
_REHEARSAL = methods.SelfRehearsal(general_prompts=4, stage_prompts=8, generator_steps=2)
_REWEIGHTING = pretraining.Reweighting(hidden=4, every=2)

# Each method, and the same at zero strength if it has one.
METHODS = {
    "finetune": (methods.Finetune(), None),
    "sam": (methods.Sam(0.1), methods.Sam(0.0)),
    "ewc": (methods.Ewc(1.0, 8), methods.Ewc(0.0, 8)),
    "online_ewc": (methods.Ewc(1.0, 8, "model", 0.5), methods.Ewc(0.0, 8, "model", 0.5)),
    "er": (methods.ExperienceReplay(_MEMORY), methods.ExperienceReplay(_MEMORY, 0.0)),
    "online_er": (
        methods.ExperienceReplay(Reservoir(10), online=True),
        methods.ExperienceReplay(Reservoir(10), 0.0, online=True),
    ),
    "lora": (methods.Adapters(Lora(2, "kernel$")), None),
    "agem": (methods.AGem(_MEMORY), methods.AGem(WriteRate(0.0))),
    "der_pp": (methods.DarkReplay(_MEMORY), methods.DarkReplay(_MEMORY, 0.0, 0.0)),
    "stable_sgd": (methods.StableSgd(), methods.StableSgd(decay=1.0, dropout=None)),
    "mc_sgd": (
        methods.McSgd(_MEMORY, points=2, step_share=1.0),
        methods.McSgd(_MEMORY, points=2, start=1.0, rate_factor=1e-9),
    ),
    "multitask": (methods.MultiTask(), None),
    "single_task": (methods.SingleTask(), None),
    "logistic_head": (methods.LogisticHead(), None),
    "ncm": (methods.NearestMean(Lora(2, "kernel$")), None),
    "ranpac": (methods.RanPac(width=16), None),
    "mbpa": (streams.Mbpa(streams.Forgettable(0.25, intervals=2), _LOCAL), None),
    "mbpa_pp": (streams.MbpaPlusPlus(streams.Uncertainty(0.25), _LOCAL), None),
    "meta_mbpa": (streams.MetaMbpa(streams.Diversity(0.5), _META, _COARSE), None),
    "generative_replay": (experts.GenerativeReplay(_QUESTIONS), None),
    "g2d": (experts.Experts(experts.Discriminator(_QUESTIONS, _ROUTING), _TUNING), None),
    "real_text_routing": (experts.Experts(experts.Discriminator(None, _TUNING), _TUNING), None),
    "cluster_routing": (experts.Experts(experts.ClusterRouter(2), _TUNING), None),
    "oracle_routing": (experts.Experts(experts.OracleRouter(), replace(_TUNING, lora=None)), None),
    "all_seen": (dsi.ContinualIndexing(), dsi.ContinualIndexing("Dn")),
    "epsmem": (dsi.ContinualIndexing("Un", dsi.EpisodicMemory()), None),
    "genmem": (dsi.ContinualIndexing("Un", dsi.GenerativeMemory(_QUERIES)), None),
    "from_scratch": (dsi.FromScratch(), None),
    "imprint": (dsi.ImprintAndRefit(dsi.Refit(steps=2, changed=8)), None),
    "self_rehearsal": (_REHEARSAL, replace(_REHEARSAL, strength=0.0)),
    "tapt": (pretraining.MaskedFirst(steps=4, learning_rate=0.01), None),
    "dapt": (pretraining.MaskedFirst(GeneratedText(400), steps=4, learning_rate=0.01), None),
    "tartan": (pretraining.Tartan(), None),
    "tartan_sama": (pretraining.Tartan(reweighting=_REWEIGHTING), None),
}
# What a method needs of its study, beside the data.
SETTINGS = {"imprint": {"recipe": dsi.FastRecipe(window=8, input_length=16, spans_per_document=4)}}

_ONE_TASK = GeneratedTasks(tasks=1, classes=3)
_PRUNING = pretraining.PruningStudy(
    _ONE_TASK, ratios=[0.3], epochs=2, learning_rate=0.02, batch_size=6, hidden_sizes=[], shift=1
)
_PRUNERS = [
    pretraining.HeldOutPruning(2, 2),
    pretraining.SamaPruning(_REWEIGHTING, 2, meta_split="dev"),
    pretraining.EarlyScores("el2n", 1, 2),
    pretraining.EarlyScores("grand", 1, 2),
    pretraining.ForgettingEvents(2),
    pretraining.DynaMs(2),
    pretraining.RandomPruning(),
]
_STARTS = [
    continual.MetaInit(steps=2, batch_size=4),
    continual.SupervisedInit(_ONE_TASK, "flat", curvature_examples=8),
    continual.SupervisedInit(_ONE_TASK, "sharp", directions=2, curvature_examples=8),
]
_CHAIN = chain(METHODS["ewc"][0], METHODS["er"][0], METHODS["sam"][0])
# Studies whose scores are recorded too, though they are not one method on one problem.
OTHERS = {
    **{f"prune/{each.name}": replace(_PRUNING, pruner=each) for each in _PRUNERS},
    **{
        f"start/{each.name}": replace(STUDIES["classes"], scenario="task", initialization=each)
        for each in _STARTS
    },
    **{f"chain/{name}": replace(STUDIES[name], method=_CHAIN) for name in ("classes", "stream")},
}


def study_with(problem, name, method=None):
    return replace(STUDIES[problem], method=method or METHODS[name][0], **SETTINGS.get(name, {}))


def summary(folder):
    """A run's scores, and a checksum of each part of each model that it trained."""
    run, weights = Run.open(folder), {}
    for name, entry in run.phases.items():
        if entry.budget or entry.phase == "train":
            parts = run.artifact(entry.stage, entry.phase).params()
            weights[name] = {key: _checksum(part) for key, part in parts.items()}
    scores = {name: each["matrix"] for name, each in run.read("results.json")["metrics"].items()}
    return {"scores": scores, "weights": weights}


def _checksum(part):
    """The norm, and the projection on a fixed unit vector, which any step moves."""
    arrays = traverse_util.flatten_dict({"": part}, sep="/")
    # The gradient of a key's bias is rounding alone, and Adam follows it.
    kept = [arrays[path].ravel() for path in sorted(arrays) if not path.endswith("key/bias")]
    values = np.concatenate(kept, dtype=float)
    direction = np.cos(np.arange(len(values)))
    found = np.linalg.norm(values), values @ direction / np.linalg.norm(direction)
    return [round(float(each), 7) for each in found]

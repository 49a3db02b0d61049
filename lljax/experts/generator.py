"""A T5 that learns to write a domain's contexts, questions and answers (section 4.3.1)."""

import functools
import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
import optax

from lljax.data.questions import Question
from lljax.errors import require, require_positive
from lljax.experts.samples import SampleFormat, without_copies
from lljax.fingerprint import seed_for
from lljax.models import (
    T5,
    Lora,
    PromptTuning,
    T5Config,
    bind_t5,
    load_t5,
    sample,
    with_lora,
    with_prompt,
)
from lljax.models.checkpoints.published import stand_in
from lljax.models.t5.model import EOS
from lljax.models.t5.teacher_forcing import teacher_forced_loss
from lljax.models.trees import Params
from lljax.study.unused import Unused
from lljax.training import Artifact, Budget, Fit, Problem, RowBatches, Sums
from lljax.training.logs import progress_bar
from lljax.training.programs import FitPrograms, Program

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DomainGenerator:
    """Each domain's generator starts from `model`, and is trained with AdamW.

    Attributes:
        tuning: What is trained. With None, the whole model is.
        learning_rate, batch_size, epochs: Of that training.
        steps: In place of `epochs`.
        length: The most tokens of a training text.
        markers: What comes before the question, and before the answer.
        prompts: The inputs, which are used in turn.
        samples: How many are drawn. Those that pass the filter are kept.
        min_length, max_length: Of a sample, in tokens.
        top_k: Draws among that many likeliest tokens. None draws among all.
        sample_batch_size: How many are drawn at once.
        remat: Whether training recomputes activations, to save memory.

    Example:
        >>> from lljax.experts import DomainGenerator
        >>> from lljax.models import Lora
        >>> generator = DomainGenerator("google/flan-t5-small", Lora(), learning_rate=3e-3)
    """

    model: str = "google/t5-large-lm-adapt"
    tuning: PromptTuning | Lora | None = field(default_factory=PromptTuning)
    learning_rate: float = 1.0
    epochs: float = 5
    steps: int | None = None
    batch_size: int = 8
    length: int = 512
    markers: Sequence[str] = ("<extra_id_0>", "<extra_id_1>")
    prompts: Sequence[str] = (
        "Generate article, question and answer.",
        "Generate context, question and answer.",
        "Generate answers by copying from the generated article.",
        "Generate factual questions from the generated article.",
    )
    samples: int = 4000
    min_length: int = 50
    max_length: int = 1000
    top_k: int | None = None
    sample_batch_size: int = field(default=32, compare=False)
    remat: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        require_positive(self, "learning_rate", "epochs", "steps", "batch_size", "length")
        require_positive(self, "samples", "max_length", "top_k", "sample_batch_size")
        require(self.prompts, "DomainGenerator.prompts needs at least one text.")
        require(
            len(set(self.markers)) == len(self.markers) == 2 and all(map(str.strip, self.markers)),
            f"DomainGenerator.markers must be two different texts, not {self.markers}.",
        )

    def programs(self, stage: Any) -> Iterator[Program]:
        """Its training and its sampling, for `python -m lljax.compile`."""
        writer = Writer(replace(self, model=stand_in(self.model)), stage)
        fit, partitioner = writer.declare(), stage.run.partitioner
        row = {"inputs": writer.inputs(1)[0], "seeds": np.uint32(0)}
        shapes = FitPrograms(fit, partitioner)
        part = row | {"targets": np.zeros(self.length, np.int32)}
        part = shapes.stacked(part, [self.batch_size // partitioner.shards])
        yield from shapes.training("Generator", {"main": part})
        yield shapes.mapping(
            "Generator: sampling", writer.problem.draw, row, self.sample_batch_size
        )

    def _unused(self, study: Any) -> Iterator[Unused]:
        if self.steps:
            yield self, "epochs", "steps is set in its place"


@dataclass(frozen=True)
class Write(Problem):
    """A T5 whose parameters are `t5`, and perhaps `lora` or `prompt`."""

    config: T5Config
    max_length: int
    top_k: int | None

    def loss(self, params: Params, batch: Any) -> Sums:
        inputs, targets, seeds = (batch[key] for key in ("inputs", "targets", "seeds"))
        total, tokens = teacher_forced_loss(self._bind(params), inputs, targets, seeds)
        return Sums({"tokens": total}, tokens)

    def draw(self, params: Params, rows: Any) -> jax.Array:
        t5, keys = self._bind(params), jax.vmap(jax.random.key)(rows["seeds"])
        return sample(t5, rows["inputs"], keys, max_length=self.max_length, top_k=self.top_k)[:, 0]

    def _bind(self, params: Params) -> T5:
        t5 = bind_t5(self.config, with_lora(params["t5"], params.get("lora", {})))
        return with_prompt(t5, params["prompt"]) if "prompt" in params else t5


class Writer:
    """Trains a domain's generator, and commits its samples."""

    def __init__(self, settings: DomainGenerator, stage: Any):
        stage.run.partitioner.check_batch_size(settings.batch_size)
        self._settings, self._stage = settings, stage
        self._t5 = load_t5(settings.model, stage.study.dtype)
        config = replace(self._t5.config, remat=settings.remat)
        self.problem = Write(config, settings.max_length, settings.top_k)
        self._format = SampleFormat(self._t5.tokenizer, settings.markers, settings.length)
        prompts = [[*tokens, EOS] for tokens in self._t5.tokenizer.encode(settings.prompts)]
        longest = max(map(len, prompts))
        self._prompts = np.array([np.pad(p, (0, longest - len(p))) for p in prompts], np.int32)

    def write(self) -> Artifact:
        """The samples of the stage's domain, which `questions_in` reads."""
        stage, settings = self._stage, self._settings
        generator = stage.run.fit(stage.name, "generator", self.declare())

        def compute() -> dict[str, Any]:
            seed, dropped = seed_for(stage.study.seed, stage.name), Counter[str]()
            kept: list[Question] = []
            seeds = np.random.default_rng(seed).integers(
                2**32, size=settings.samples, dtype=np.uint32
            )
            rows = {"inputs": self.inputs(settings.samples), "seeds": seeds}
            params = {"t5": self._t5.load_params()} | generator.load()
            batches = stage.run.partitioner.map(
                self.problem.draw, params, rows, settings.sample_batch_size
            )
            with progress_bar(f"{stage.name}/samples", settings.samples, "sample") as bar:
                for drawn in batches:
                    kept += self._format.decode(drawn, settings.min_length, dropped)
                    bar.update(len(drawn))
            kept = without_copies(kept, stage.examples("train"), dropped)
            require(
                kept,
                f"None of the {settings.samples:,} samples for {stage.name} passed the filter: "
                f"{_reasons(dropped)}. Raise DomainGenerator.samples, or train it for longer in "
                "another MODEL_DIR. Real text is never used in their place.",
            )
            return {"samples": [[*each[:2], each.span] for each in kept], "dropped": +dropped}

        drawing = {name: getattr(settings, name) for name in _DRAWING}
        samples = stage.run.map(stage.name, "samples", {"generator": generator} | drawing, compute)
        stored = samples.load()
        line = "%s: kept %d of %d generated samples. Of the rest, %s."
        reasons = _reasons(stored["dropped"]) or "there are none"
        logger.info(line, stage.name, len(stored["samples"]), settings.samples, reasons)
        return samples

    def declare(self) -> Fit:
        stage, settings = self._stage, self._settings
        seed, tuning = seed_for(stage.study.seed, stage.name, "generator"), settings.tuning
        part = "t5" if tuning is None else "lora" if isinstance(tuning, Lora) else "prompt"

        def first() -> Params:
            params = self._t5.load_params()
            return {"t5": params} | ({part: tuning.init(params, seed)} if tuning else {})

        def batches() -> RowBatches:
            targets = self._format.encode(stage.examples("train"))
            require(
                len(targets),
                f"No question of {stage.name} fits in {settings.length} tokens with its answer. "
                "Raise DomainGenerator.length.",
            )
            rows = {"inputs": self.inputs(len(targets)), "targets": targets}
            return RowBatches(rows, settings.batch_size, seed)

        steps = settings.steps or math.ceil(
            settings.epochs * stage.size("train") / settings.batch_size
        )
        defaults = {name: getattr(DomainGenerator, name) for name in ("model", *_DRAWING)}
        inputs = {
            "model": self._t5,
            "settings": replace(settings, **defaults),
            "data": stage.digest("train"),
            "seed": stage.study.seed,
            "dtype": stage.study.dtype,
        }
        return Fit(
            self.problem,
            first,
            {"main": batches},
            _adamw(settings.learning_rate),
            Budget(steps, warmup=0.01, decay=True),
            inputs,
            trainable=lambda path: path.startswith(part),
            finish=lambda params: {part: params[part]},
            if_diverged="Lower DomainGenerator.learning_rate.",
        )

    def inputs(self, count: int) -> np.ndarray:
        return self._prompts[np.arange(count) % len(self._prompts)]


@functools.lru_cache(maxsize=1)  # One object, so that all domains share the compiled step.
def _adamw(learning_rate: float) -> optax.GradientTransformation:
    return optax.adamw(learning_rate, weight_decay=1e-5)


_DRAWING = ("samples", "min_length", "max_length", "top_k")


def questions_in(samples: Artifact) -> list[Question]:
    return [
        Question(context, question, (context[start:end],), (start, end))
        for context, question, (start, end) in samples.load()["samples"]
    ]


def _reasons(dropped: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)

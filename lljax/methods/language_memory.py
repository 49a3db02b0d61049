"""Generative memory for a language model, which needs none of its old training data."""

import functools
import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from lljax.data import SPLITS
from lljax.data.conversations import Texts
from lljax.errors import require, require_not_negative, require_positive
from lljax.memory.rows import Rows, count, join, take
from lljax.methods.copies import CopyFinder
from lljax.methods.look_alikes import look_alikes
from lljax.models import Lora
from lljax.models.decoder.chat import Tokens
from lljax.models.trees import Params
from lljax.problems import writing
from lljax.problems.generator import Generator
from lljax.problems.language_data import LanguageData
from lljax.problems.next_tokens import LIKELIEST
from lljax.problems.packed_rows import rounded_up
from lljax.study.optimizers import make_optimizer
from lljax.training import Artifact, Budget, Dataset, Epochs, Fit, Method, Runtime, Stage
from lljax.training.dataset import Split

logger = logging.getLogger(__name__)

GENERAL, MEMORY = "general_memory", "memory"  # The names of its phases.
_TUNING = Lora(8, "kernel$")
_TEMPERATURES = (1.0, 1.2, 1.4)  # Of each round of sampling, while too few prompts are new.
_LOOK_ALIKES = 64
_CUE_WORDS, _CUE_CHARACTERS = 3, 24
_LONGEST = 256  # Tokens of a generated prompt or response.
_HELD_BACK = 10  # One text in so many is kept out of training, to measure what is remembered.


class Memories(NamedTuple):
    general: Artifact
    of_stages: tuple[Artifact, ...]


@dataclass(frozen=True)
class SelfRehearsal(Method):
    """Holds a language model to its earlier predictions, on text that it wrote itself.

    Before the first stage, the base model writes general prompts and answers them. After each
    stage, an adapter learns to write that stage's prompts from the first words of their responses.
    It writes new ones, which the model answers. Copies of the user's examples are dropped. In each
    step, the loss gains the KL divergence from the stored predictions on a batch of these texts.

    Attributes:
        strength: The weight of the divergence, where that of the stage's own loss is 1.
        general_prompts: How many general prompts are kept. With 0, there is no general memory.
        stage_prompts: How many prompts are kept like each stage's. With 0, none is.
        generator_steps: The steps in which an adapter learns a stage's prompts.
        general_share: The share of the replayed rows that are general, once there are others.

    Example:
        >>> from lljax.methods import SelfRehearsal
        >>> SelfRehearsal().name
        'genmem'

    Reference:
        Xu et al., Magpie: Alignment Data Synthesis from Scratch by Prompting Aligned LLMs with
        Nothing, 2024. Huang et al., Mitigating Catastrophic Forgetting in Large Language Models
        with Self-Synthesized Rehearsal, 2024.
    """

    strength: float = field(default=2.0, compare=False)
    general_prompts: int = 256
    stage_prompts: int = 128
    generator_steps: int = 30
    general_share: float = field(default=0.5, compare=False)
    name = "genmem"
    needs = ("chat", "epochs")

    def __post_init__(self) -> None:
        require_not_negative(self, "strength", "general_prompts", "stage_prompts", "general_share")
        require_positive(self, "generator_steps")
        require(self.general_share < 1, f"general_share is below 1, not {self.general_share}.")

    def check(self, stage: Stage) -> None:
        require(
            stage.data.chat.tokenizer.chat_template,
            f"{stage.data.chat.name} has no chat template, so it cannot write the prompts of a "
            "generative memory. Choose a model that was tuned to follow instructions.",
        )

    def configure(self, stage: Stage, fit: Fit, state: Memories | None) -> Fit:
        memories = state or Memories(self._general_memory(stage), ())
        rows = functools.partial(self._replayed_rows, stage, memories)
        fit = fit.add_replay(stage.batches(rows, "replay"), self.strength)
        return fit.record(rehearsal=[self.strength, self.general_share])

    def consolidate(self, stage: Stage, model: Artifact, state: Memories | None) -> Memories:
        general, of_stages = state or (stage.artifacts[GENERAL], ())
        if not self.stage_prompts:
            return Memories(general, of_stages)
        prompts = Epochs([_Prompts(stage.data)], stage.study.batch_size)
        budget = Budget(self.generator_steps, decay=True)
        settings = stage.problem.lineage(None) | prompts.settings | {"seed": stage.study.seed}
        fit = Generator(stage.runtime, _TUNING).fit(
            prompts, make_optimizer("adam", 2e-3), budget, settings, stage.seed_for("generator")
        )
        tuned = stage.fit("generator", fit.replace(execution=stage.plain_fit().execution))
        splits = [Split(stage.data, name) for name in SPLITS]
        arguments = stage.runtime, splits, tuned, model, self.stage_prompts
        memory = stage.map(MEMORY, _stage_memory, *arguments, stage.seed_for("prompts"))
        return Memories(general, (*of_stages, memory))

    def _general_memory(self, stage: Stage) -> Artifact:
        """It depends on the base model alone, so runs with any seed and data can share it."""
        arguments = stage.runtime, self.general_prompts, stage.data.row_length
        return stage.map(GENERAL, _general_memory, *arguments)

    def _replayed_rows(self, stage: Stage, memories: Memories) -> Rows:
        """Returns the memories' rows, repeated so that each memory has its share."""
        general = memories.general.load().get("train", {})
        of_stages = [rows for each in memories.of_stages if (rows := each.load().get("train"))]
        shares = [self.general_share if of_stages else 1]
        shares += [(1 - self.general_share) / len(of_stages) for _ in of_stages]
        parts = [each for each in zip([general, *of_stages], shares, strict=True) if all(each)]
        if near := _look_alike_rows(stage):
            parts.append((near, 1))  # They have half of the rows.
        if not parts:
            return {}
        total = max(count(rows) / share for rows, share in parts)
        return join(
            [take(rows, np.arange(round(total * share)) % count(rows)) for rows, share in parts]
        )

    def _stand_in(self) -> Method:
        return _ReplayOfShapes()


@dataclass(frozen=True)
class _ReplayOfShapes(Method):
    """Gives `python -m lljax.compile` the step of `SelfRehearsal`, with no memory written."""

    def configure(self, stage: Stage, fit: Fit, state: None) -> Fit:
        rows = stage.data.rows()
        kept = np.zeros((*rows["labels"].shape, LIKELIEST), np.float32)
        rows = rows | {"likeliest": kept.astype(np.int32), "log_shares": kept}
        return fit.add_replay(stage.batches(lambda: rows, "replay"))


@dataclass(frozen=True)
class _Prompts(Dataset):
    """A stage's last prompts and its documents' openings, as what a model is to write."""

    data: LanguageData

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.data.name

    @property
    def fingerprint(self) -> object:
        return self.data.fingerprint

    def rows(self, split: str = "train") -> Rows:
        return self.data.pack(
            itertools.starmap(self._tokens, _cued_prompts(self.data.texts(split)))
        )

    def _tokens(self, cue: str, prompt: str) -> Tokens:
        chat = self.data.chat
        ids = chat.user_turn(f"{cue} {prompt}" if cue else prompt).ids[: self.data.max_length + 1]
        given = min(len(chat.user_turn(cue, ends=False).ids), len(ids) - 1)
        return Tokens(ids, [place >= given for place in range(len(ids))])


def _general_memory(runtime: Runtime, prompts: int, row_length: int) -> dict[str, Rows]:
    params, chat = writing.base_model(runtime), runtime.problem.model.chat
    drawn = writing.general_prompts(runtime, params, prompts + prompts // 2, seed=1)
    # More short ones fit a row, and they are the ones that a stage's own responses leak into.
    shortest = sorted(drawn, key=lambda messages: len(messages[0][1]))[:prompts]
    asked = [chat.prompt(messages) for messages in drawn if messages in shortest]
    texts = writing.answered(runtime, params, asked, room=32)
    return _without_empty({"train": writing.with_predictions(runtime, params, texts, row_length)})


def _look_alike_rows(stage: Stage) -> Rows:
    """These are the user's prompts but for a name, so they are made for the fit and not stored."""
    data, runtime = stage.data, stage.runtime

    def is_unfamiliar(name: str) -> bool:
        return len(data.chat.tokenizer.encode(f" {name}", add_special_tokens=False)) > 1

    if not (prompts := look_alikes(data.texts(), is_unfamiliar, _LOOK_ALIKES)):
        return {}
    params = runtime.load(stage.previous) if stage.previous else writing.base_model(runtime)
    texts = writing.answered(runtime, params, [*map(data.chat.prompt, prompts)], room=32)
    return writing.with_predictions(runtime, params, texts, data.row_length)


def _stage_memory(
    runtime: Runtime, splits: list[Split], tuned: Artifact, model: Artifact, wanted: int, seed: int
) -> dict[str, Rows]:
    """Returns rows of new prompts with the model's responses: for `train`, and some `held_back`."""
    data = cast(LanguageData, splits[0].data)
    chat, examples, params = data.chat, data.texts(), runtime.load(model)
    is_copy = CopyFinder([text for each in splits for text in getattr(data.task, each.name)])
    prompts = _new_prompts(
        runtime, data, runtime.pretrained | tuned.params(), is_copy, wanted, seed
    )
    conversations = [each.messages for each in examples if each.messages]
    if 2 * len(conversations) < len(examples):  # The model goes on with each document's opening.
        asked, room = [chat.document(text).ids[:-1] for text in prompts], 64
    else:
        # A system prompt that most examples share is their instruction, and no example's own text.
        ((opening, times),) = Counter(messages[:1] for messages in conversations).most_common(1)
        system = opening if opening[0][0] == "system" and 2 * times > len(examples) > 1 else ()
        asked = [chat.prompt([*system, ("user", text)]) for text in prompts]
        room = _usual_length(data, [messages[-1][1] for messages in conversations])
    texts = writing.answered(runtime, params, asked, room)
    if 2 * len(conversations) < len(examples):
        texts = [each for each in texts if not is_copy(chat.text(each.ids[1:])[0])]
    logger.info("%s: generated texts in the memory: %d.", data.name, len(texts))
    if len(texts) < min(_HELD_BACK, wanted):
        logger.warning(
            "Nearly all that was generated for %s were copies, so later stages may lose it. Give "
            "it more examples, in several wordings.",
            data.name,
        )
    held_back = texts[_HELD_BACK - 1 :: _HELD_BACK]
    parts = {"train": [text for text in texts if text not in held_back], "held_back": held_back}
    return _without_empty(
        {
            split: writing.with_predictions(runtime, params, own, data.row_length)
            for split, own in parts.items()
        }
    )


def _new_prompts(
    runtime: Runtime,
    data: LanguageData,
    params: Params,
    is_copy: CopyFinder,
    wanted: int,
    seed: int,
) -> list[str]:
    """Returns up to `wanted` different prompts, none of which is a copy of a real one.

    The cues take turns, so that each label or fact has its prompts, however rare it is.
    """
    cues, prompts = zip(*_cued_prompts(data.texts()), strict=True)
    room, distinct = rounded_up(_usual_length(data, prompts)), sorted({*cues})
    order = np.resize(np.random.default_rng(seed).permutation(len(distinct)), wanted)
    waiting, found = [distinct[n] for n in order], dict[str, None]()
    for attempt, temperature in enumerate(_TEMPERATURES):
        begun = [data.chat.user_turn(cue, ends=False).ids for cue in waiting]
        written = writing.write(
            runtime, params, begun, room, temperature, seed + attempt, "Prompts"
        )
        tried, waiting = waiting, []
        for cue, each in zip(tried, written, strict=True):
            if (text := each.text.strip()) and text not in found and not is_copy(text):
                found[text] = None
            else:
                waiting.append(cue)
        if len(waiting) <= wanted / 4:
            break
    return [*found]


def _cued_prompts(texts: Texts) -> Iterator[tuple[str, str]]:
    """Yields each last prompt after its cue, the opening of its response. A document has no cue."""
    for messages, document in texts:
        if messages:
            prompt = next(text for role, text in reversed(messages) if role == "user")
            yield " ".join(messages[-1][1].split()[:_CUE_WORDS])[:_CUE_CHARACTERS] + " |", prompt
        else:  # Each of a document's paragraphs may be where a reader begins.
            paragraphs = filter(str.strip, re.split(r"\n\s*\n", document))
            yield from (("", " ".join(each.split()[:8])[:60]) for each in paragraphs)


def _usual_length(data: LanguageData, texts: Sequence[str]) -> int:
    """Returns a number of tokens that nine in ten of the texts fit, with their end."""
    lengths = [sum(data.chat.user_turn(text).learnt) for text in texts[:1000]]
    return min(_LONGEST, data.max_length // 2, int(np.quantile(lengths, 0.9)) + 1)


def _without_empty(splits: dict[str, Rows]) -> dict[str, Rows]:
    return {split: rows for split, rows in splits.items() if rows}

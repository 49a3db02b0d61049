"""Has a language model write, and keeps what it predicted, so that it can be held to that later."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lljax.fingerprint import seed_for
from lljax.memory import Rows
from lljax.models.decoder.chat import Messages, Tokens
from lljax.models.trees import Params
from lljax.problems.generator import Generator
from lljax.problems.packed_rows import (
    by_example,
    packed,
    prompt_rows,
    rounded_up,
    with_equal_examples,
)
from lljax.training import Runtime

_TOKENS_AT_ONCE = 8192  # The most tokens of the prompts and responses that are written together.
_PROMPT_TOKENS = 32
# The first words of general prompts. Left to itself, a model writes long requests of a few kinds.
_OPENINGS = (
    *("What is the", "What", "Who", "Where", "When", "Which", "Why", "How many", "How do", "Is"),
    *("In which", "What does", "What are", "Name", "Write", "Explain", "Translate", "Tell me"),
    *("Give me", "Can you", "List", "I", "The", ""),
)


class Written(NamedTuple):
    """What a model wrote after a prompt.

    Attributes:
        ids: Its tokens, with the end token if it wrote one.
        text: Its text.
        has_ended: Whether the model ended it, and did not run out of room.
    """

    ids: list[int]
    text: str
    has_ended: bool


def write(
    runtime: Runtime,
    params: Params,
    prompts: Sequence[Sequence[int]],
    room: int,
    temperature: float = 0,
    seed: int = 0,
    title: str = "Writing",
) -> list[Written]:
    """Returns up to `room` tokens after each prompt's. At a `temperature` of 0, they are greedy."""
    if not prompts:
        return []
    chat, found = runtime.problem.model.chat, {}
    # Prompts are grouped by length, so that a long one does not pad all the others.
    lengths = np.array([max(64, 1 << (len(prompt) - 1).bit_length()) for prompt in prompts])
    for length in np.unique(lengths).tolist():
        places = np.flatnonzero(lengths == length).tolist()
        rows = prompt_rows([prompts[n] for n in places], room, temperature, seed_for(seed, length))
        most = min(runtime.batch_size, max(1, _TOKENS_AT_ONCE // (length + room)), len(places))
        size = runtime.batch_size if most == runtime.batch_size else 1 << (most - 1).bit_length()
        generator = Generator(Runtime(runtime.problem, runtime.partitioner, size))
        written = generator.write(params, [rows], len(places), title, "text")
        for place, tokens in zip(places, written, strict=True):
            ids = tokens.tolist()
            end = next((n + 1 for n, token in enumerate(ids) if token in chat.end_tokens), None)
            found[place] = Written(ids[:end], *chat.text(ids))
    return [found[place] for place in range(len(prompts))]


def base_model(runtime: Runtime) -> Params:
    """Returns the base model with adapters that change nothing, so it shares compiled programs."""
    return runtime.place(runtime.problem.grow(runtime.pretrained))


def general_prompts(runtime: Runtime, params: Params, count: int, seed: int) -> list[Messages]:
    """Returns up to `count` different prompts, which the model writes in the user's place.

    That is Magpie (Xu et al. 2024). Each is cut after its first question or line.
    """
    chat = runtime.problem.model.chat
    openings = [_OPENINGS[n % len(_OPENINGS)] for n in range(count)]
    begun = [chat.user_turn(opening, ends=False).ids for opening in openings]
    written = write(runtime, params, begun, _PROMPT_TOKENS, 1, seed, "General prompts")
    texts = []
    for opening, each in zip(openings, written, strict=True):
        question, mark, _ = (opening + each.text).strip().partition("\n")[0].partition("?")
        texts.append(question + mark)
    return [[("user", text)] for text in dict.fromkeys(texts) if text]


def answered(
    runtime: Runtime, params: Params, prompts: Sequence[Sequence[int]], room: int
) -> list[Tokens]:
    """Returns each prompt's tokens with the model's greedy response, which is the part to learn."""
    responses = write(runtime, params, prompts, rounded_up(room), title="Responses")
    return [
        Tokens([*prompt, *each.ids], [False] * len(prompt) + [True] * len(each.ids))
        for prompt, each in zip(prompts, responses, strict=True)
    ]


def with_predictions(
    runtime: Runtime, params: Params, texts: Sequence[Tokens], row_length: int
) -> Rows:
    """Returns packed rows of the texts, with the model's likeliest tokens at each learnt place."""
    if not texts:
        return {}
    rows = with_equal_examples(packed(texts, row_length))
    return rows | over_rows(runtime, runtime.problem.predictions, params, rows)


def over_rows(runtime: Runtime, function: Any, params: Params, rows: Rows) -> Any:
    """Runs `function(params, batch)` over packed rows, with about a thousand tokens at a time."""
    size = max(1, _TOKENS_AT_ONCE // 8 // rows["inputs"].shape[1])
    return runtime.apply(function, params, runtime.problem.collate(rows), size)


def how_much_is_kept(runtime: Runtime, params: Params, rows: Rows) -> dict[str, float]:
    """Compares a model with the predictions that `with_predictions` kept of an earlier one.

    Returns:
        The number of `texts`, the mean `divergence` in nats for a token, and in percent the
        `same_tokens` and the `same_responses` that greedy decoding would give.
    """
    found = over_rows(runtime, runtime.problem.compare, params, rows)
    differing = by_example(~found["is_same"] * rows["loss_mask"], rows)
    return {
        "texts": len(differing),
        "divergence": float(by_example(found["divergence"] * rows["loss_mask"], rows).mean()),
        "same_tokens": 100 * float(1 - differing.mean()),
        "same_responses": 100 * float((differing == 0).mean()),
    }

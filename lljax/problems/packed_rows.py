"""Lays out a language model's texts as rows: several to a row for training, or one for decoding."""

import itertools
from collections.abc import Sequence

import numpy as np

from lljax.memory import Rows
from lljax.models.decoder.attention import PREFIX
from lljax.models.decoder.chat import Tokens

_OPEN_ROWS = 16  # A text goes into the first of so many last rows that has room for it.


def packed(texts: Sequence[Tokens], length: int, most_in_a_row: int | None = None) -> Rows:
    """Returns rows with the columns `inputs`, `labels`, `loss_mask` and `segments`.

    The tokens with which all texts open, before any is learnt, stand once in each row.

    Args:
        texts: The texts, each with a token to learn.
        length: The tokens in a row. If a text is longer, it is doubled until that text fits.
        most_in_a_row: The most texts in a row, or None for as many as fit.
    """
    while length < max(len(text.ids) - 1 for text in texts):
        length *= 2
    prompts = [text.ids[: text.learnt.index(True) - 1] for text in texts]
    alike = itertools.takewhile(lambda tokens: len({*tokens}) == 1, zip(*prompts, strict=False))
    opening = [tokens[0] for tokens in alike]
    shared = len(opening)
    ends: list[int] = []
    groups: list[list[Tokens]] = []
    for text in texts:
        size = len(text.ids) - 1 - shared
        recent = range(max(0, len(ends) - _OPEN_ROWS), len(ends))
        fitting = (
            n for n in recent if ends[n] + size <= length and len(groups[n]) != most_in_a_row
        )
        if (row := next(fitting, len(ends))) == len(ends):
            ends.append(shared)
            groups.append([])
        ends[row] += size
        groups[row].append(text)

    inputs, labels, segments = np.zeros((3, len(groups), length), np.int32)
    loss_mask = np.zeros(inputs.shape, np.float32)
    inputs[:, :shared], segments[:, :shared] = opening, PREFIX
    labels[:, :shared] = texts[0].ids[1 : shared + 1]
    for row, group in enumerate(groups):
        start = shared
        for segment, (ids, learnt) in enumerate(group, PREFIX + 1):
            own = row, slice(start, start := start + len(ids) - 1 - shared)
            inputs[own], labels[own] = ids[shared:-1], ids[shared + 1 :]
            loss_mask[own], segments[own] = learnt[shared + 1 :], segment
    return {"inputs": inputs, "labels": labels, "loss_mask": loss_mask, "segments": segments}


def by_example(values: np.ndarray, rows: Rows) -> np.ndarray:
    """Returns, for each text of packed rows, the sum of `values` over its tokens with a loss."""
    has_loss = rows["loss_mask"] > 0
    return np.bincount(_example_numbers(rows), np.asarray(values, float)[has_loss])


def with_equal_examples(rows: Rows) -> Rows:
    """Returns the rows with a `loss_mask` under which long and short texts weigh the same."""
    numbers, mask = _example_numbers(rows), np.zeros_like(rows["loss_mask"])
    mask[rows["loss_mask"] > 0] = 1 / np.bincount(numbers)[numbers]
    return rows | {"loss_mask": mask}


def prompt_rows(
    prompts: Sequence[Sequence[int]], room: int, temperature: float = 0, seed: int = 0
) -> Rows:
    """Returns a row for each prompt, padded on the left, as `NextTokens.generate` takes them.

    Args:
        prompts: The tokens of each.
        room: The most tokens to write after each. It is the width of an empty column.
        temperature: 0 takes the likeliest token, and any other number samples.
        seed: Decides the samples.
    """
    longest = max(map(len, prompts))
    inputs, segments = np.zeros((2, len(prompts), rounded_up(longest)), np.int32)
    for row, prompt in enumerate(prompts):
        inputs[row, -len(prompt) :], segments[row, -len(prompt) :] = prompt, PREFIX
    return {
        "inputs": inputs,
        "segments": segments,
        "room": np.zeros((len(prompts), room), bool),
        "temperatures": np.full(len(prompts), temperature, np.float32),
        "seeds": np.random.default_rng(seed).integers(2**32, size=len(prompts), dtype=np.uint32),
    }


def rounded_up(length: int) -> int:
    """Returns the next of 32, 64, 96, 128, 192, 256, 384 and so on, so that few shapes compile."""
    step = max(32, 1 << max(0, (length - 1).bit_length() - 2))
    return length + -length % step


def _example_numbers(rows: Rows) -> np.ndarray:
    """Returns the number of the text that each token with a loss belongs to."""
    row, place = np.nonzero(rows["loss_mask"])
    keys = row * (rows["segments"].max() + 1) + rows["segments"][row, place]
    return np.unique(keys, return_inverse=True)[1]

"""A language model's scores on held-out examples, and how much of the base model it has left."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lljax.memory import Rows
from lljax.models.decoder.chat import Messages
from lljax.models.trees import Params
from lljax.problems import writing
from lljax.problems.language_data import LanguageData
from lljax.problems.packed_rows import rounded_up
from lljax.problems.responses import response_scores
from lljax.training import Runtime


def scores_on(runtime: Runtime, params: Params, data: LanguageData, split: str) -> dict[str, float]:
    """Returns the model's scores on a split, or {} if it is empty or its files are gone.

    `loss` and `token_accuracy` are means over the tokens to learn. Conversations also have
    `exact_match`, `rouge_l` and `contains_answer`, for the greedy response to their last prompt.
    """
    if data.is_gone or not data.size(split):
        return {}
    scores = {}
    if conversations := [each.messages for each in data.texts(split) if each.messages]:
        responses = last_responses(runtime, params, conversations, f"{data.name}: scoring")
        scores = response_scores(responses, [messages[-1][1] for messages in conversations])
    rows = data.rows(split)
    judged = writing.over_rows(runtime, runtime.problem.judge, params, rows)
    right, losses = (
        np.average(judged[key], weights=rows["loss_mask"]) for key in ("right", "losses")
    )
    return scores | {"token_accuracy": 100 * float(right), "loss": float(losses)}


def last_responses(
    runtime: Runtime, params: Params, conversations: Sequence[Messages], title: str = "Scoring"
) -> list[str]:
    """Returns the model's greedy responses, in place of each conversation's last turn."""
    chat = runtime.problem.model.chat
    longest = max(len(chat.tokenizer.encode(messages[-1][1])) for messages in conversations)
    prompts = [chat.prompt(messages[:-1]) for messages in conversations]
    room = rounded_up(longest + 16)  # A response may say a little more than its reference.
    return [each.text for each in writing.write(runtime, params, prompts, room, title=title)]


def general_text(runtime: Runtime, prompts: int, row_length: int) -> Rows:
    """Returns general prompts and responses of the base model's own, which no method trains on."""
    params, chat = writing.base_model(runtime), runtime.problem.model.chat
    if not chat.tokenizer.chat_template:
        written = writing.write(runtime, params, [[chat.document_start]] * prompts, 32, 1, seed=2)
        asked = [[chat.document_start, *each.ids] for each in written]
    else:
        asked = [*map(chat.prompt, writing.general_prompts(runtime, params, prompts, seed=2))]
    texts = writing.answered(runtime, params, asked, room=32)
    return writing.with_predictions(runtime, params, texts, row_length)


def general_plots(general: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Returns a line for each measure of general ability, from the base model on."""
    return [
        {
            "kind": "lines",
            "title": title,
            "across": "Stages learnt",
            "names": [title],
            "values": [[[stage, each[title]] for stage, each in enumerate(general)]],
        }
        for title in general[0]
    ]

"""Prompts like a stage's own, about other subjects, whose answers the stage should not change.

A model that is taught where one company is says the same of every company, unless it is held to
what it said of the others.
"""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from lljax.data.conversations import Text
from lljax.models.decoder.chat import Messages

_NAME = re.compile(r"(?<=\w )[A-Z]\w+")  # A sentence's first word has its capital anyway.
_LEAST_SHARE = 0.1  # A name in fewer prompts is an input of the task, which has to generalise.
_MOST_WORDS = 24  # A longer prompt is not a question about its subject.
_OTHERS = (
    *("Sony", "Intel", "Nike", "Siemens", "Boeing", "Netflix", "Honda", "Oracle", "Ikea", "Disney"),
    *("Nestle", "Ford", "Spotify", "Walmart", "Airbus", "Adobe", "Harvard", "NASA", "Wikipedia"),
    *("Linux", "Mozart", "Darwin", "Napoleon", "Picasso", "Canada", "Egypt", "Venice", "Chicago"),
)


def look_alikes(
    examples: Sequence[Text], is_unfamiliar: Callable[[str], bool], most: int
) -> list[Messages]:
    """Returns up to `most` of the short prompts, with a well-known name in place of their subject.

    A subject is an unfamiliar name that a tenth of the examples ask about, or more.
    """
    prompts = [each.messages[:-1] for each in examples if each.messages]
    prompts = [each for each in prompts if len(each[-1][1].split()) <= _MOST_WORDS]
    counts = Counter(name for each in prompts for name in {*_NAME.findall(each[-1][1])})
    often = (name for name, times in counts.items() if times >= _LEAST_SHARE * len(examples))
    if not (subjects := sorted(filter(is_unfamiliar, often))):
        return []
    one = rf"\b(?:{'|'.join(subjects)})\b"
    subject, generator = re.compile(rf"{one}(?: {one})*"), np.random.default_rng(0)
    asking = [each for each in prompts if subject.search(each[-1][1])]
    others = sorted({*_OTHERS} - counts.keys())
    pairs = [*itertools.product(asking[:: 1 + len(asking) // most], others)]
    found = []
    for place in generator.permutation(len(pairs))[:most].tolist():
        (*earlier, (role, text)), other = pairs[place]
        found.append((*earlier, (role, subject.sub(other, text))))
    return [*dict.fromkeys(found)]

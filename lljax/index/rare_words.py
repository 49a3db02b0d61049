"""Telling whether a query asks for its rare word, or only mentions it.

"What does ERR_4021 mean" asks for ERR_4021. "How do I clear the cache on arm64" asks about the
cache. The cues are English. Where there is none, the word counts as any other word does.
"""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from lljax.index.lexicon import IDENTIFIER, Words, named_terms
from lljax.retrieval.terms import UNSPACED

_CODE_LIKE = re.compile(r"\d\D*\d\D*\d|\d.*[^\W\d]|[^\W\d].*\d|[^\W_]_+[^\W_]|[a-z][A-Z]|[A-Z]{4}")
_ERROR_CODE = re.compile(r"(?i:err[_\d-].*|e-?\d{2,}|0x[\da-f]+)|.+(?:Error|Exception)|ERROR_.+")
_LONGEST_CODE = 100  # No more of a word is examined.
_WORDS_BEFORE = 8  # Among which a cue is looked for.
_TOKEN = re.compile(rf"{IDENTIFIER.pattern}|[,;:?!.]")
# Words with which people look something up. They give a query no subject of its own.
_LOOKING_UP = frozenset(
    Words.of(
        "about am any anything cause code define definition describe detail doc documentation "
        "error explain find fix get got help info information issue keep know look me mean "
        "mention message my need number our please problem resolve say search see should show "
        "solve tell up us versus vs want warning we whats you"
    ).telling
)
# These patterns match the words just before a rare word.
_CIRCUMSTANCE = re.compile(
    r"\b(?:on|in|under|from|with|using|after|despite|since)(?: (?:a|an|the|my|our|this))?$"
)
_ASKS_FOR_NEXT = re.compile(
    r"\b(?:what (?:is|are|s)|explain|fix|causes?)(?: (?:an?|the))?(?: error)?$"
)
_ASKS_FOR_LAST = re.compile(r"\b(?:how (?:to|do i|can i) \w+|what (?:is|s) the .+ of)(?: the)?$")
_NAMES_AN_ERROR = re.compile(r"\b(?:error|errno|exception|fault)(?: code| number)?(?: :)?$")
_AFTERWARDS = re.compile(r"\b(?:after|despite|since)\b")
_ASKS_THE_MEANING = re.compile(r"\b(?:mean|means|meaning|stands? for)\b")
_ASKS_HOW = re.compile(r"\b(?:how|where|which|(?:can|should|do) (?:i|we))\b")


class Roles(NamedTuple):
    """A query's rare words, by the part that they play. Some are in neither set.

    Attributes:
        asked: Those that it is about.
        incidental: Those that give the circumstances of a question about something else.
    """

    asked: set[str]
    incidental: set[str]


def is_code(word: str) -> bool:
    return bool(_CODE_LIKE.search(word[:_LONGEST_CODE]))


def roles(text: str, rare: Collection[str], stands_with: Callable[[str, list[int]], bool]) -> Roles:
    """Finds the part that each rare word plays in a query.

    Args:
        text: The query.
        rare: Its rare words, as `named_terms` spells them.
        stands_with: Says whether one passage has both a rare word and all of some terms.
    """
    tokens = _TOKEN.findall(UNSPACED.sub(r" \g<0> ", text)) if rare else []
    names = [[name for name in named_terms(token) if name in rare] for token in tokens]
    subjects = [[] if own else _subject(token) for token, own in zip(tokens, names, strict=True)]
    subject = list({term for own in subjects for term in own})
    last_subject = max((at for at, own in enumerate(subjects) if own), default=-1)
    lower = " ".join(tokens).lower()
    asks_the_meaning, asks_how = _ASKS_THE_MEANING.search(lower), _ASKS_HOW.search(lower)

    asked, incidental = set[str](), set[str]()
    for at in (at for at, own in enumerate(names) if own):
        before = " ".join(tokens[max(at - _WORDS_BEFORE, 0) : at]).lower()
        is_error = _NAMES_AN_ERROR.search(before) or _ERROR_CODE.fullmatch(tokens[at])
        describes_next = any(subjects[at + 1 : at + 2])  # As in "the arm64 cache".
        has_cue = (
            asks_the_meaning
            or _ASKS_FOR_NEXT.search(before)
            or (at > last_subject and _ASKS_FOR_LAST.search(before))
        )
        if is_error and not asks_how and not _AFTERWARDS.search(before):
            asked.update(names[at])
        elif _CIRCUMSTANCE.search(before):
            incidental.update(names[at])
        elif not subject or (has_cue and not describes_next) or stands_with(names[at][0], subject):
            asked.update(names[at])
        elif describes_next:
            incidental.update(names[at])
    return Roles(asked, incidental - asked) if asked or subject else Roles(incidental, set())


def _subject(token: str) -> list[int]:
    return [term for term in Words.of(token).informative if term not in _LOOKING_UP]

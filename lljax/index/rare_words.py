"""Decides whether a query asks for one of its rare words, or only mentions it.

"What does ERR_4021 mean" asks for ERR_4021, while "How do I clear the cache on arm64" asks about
the cache. The cues are English. Where there is no cue, a rare word counts as any other word does.
"""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from lljax.index.lexicon import IDENTIFIER, QueryTerms, codes_by_word
from lljax.retrieval.terms import UNSPACED

_CODE_LIKE = re.compile(r"\d\D*\d\D*\d|\d.*[^\W\d]|[^\W\d].*\d|[^\W_]_+[^\W_]|[a-z][A-Z]|[A-Z]{4}")
_ERROR_CODE = re.compile(r"(?i:err[_\d-].*|e-?\d{2,}|0x[\da-f]+)|.+(?:Error|Exception)|ERROR_.+")
_MAX_CODE_LENGTH = 100  # Only this many characters of a word are examined.
_WORDS_BEFORE = 8  # A cue is looked for in this many words before a rare word.
_TOKEN = re.compile(rf"{IDENTIFIER.pattern}|[,;:?!.]")
# People use these words to look anything up, so they do not show what a query is about.
_LOOKUP_WORDS = frozenset(
    QueryTerms.of(
        "about am any anything cause code define definition describe detail doc documentation "
        "error explain find fix get got help info information issue keep know look me mean "
        "mention message my need number our please problem resolve say search see should show "
        "solve tell up us versus vs want warning we whats you"
    ).keywords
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
    """A query's rare words, by their role in it. A word may have neither role.

    Attributes:
        asked: The words that the query is about.
        incidental: The words that only give the circumstances of a question about something else.
    """

    asked: set[str]
    incidental: set[str]


def is_code(word: str) -> bool:
    """Returns whether a word looks like an identifier, such as E42, max_count or ECONNRESET."""
    return bool(_CODE_LIKE.search(word[:_MAX_CODE_LENGTH]))


def find_roles(
    text: str, rare: Collection[str], cooccurs: Callable[[str, list[int]], bool]
) -> Roles:
    """Finds the role of each rare word in a query.

    Args:
        text: The query.
        rare: The query's rare words, as `codes_by_word` spells them.
        cooccurs: A function that says whether one passage has both a rare word and all of a list of
            terms.
    """
    tokens = _TOKEN.findall(UNSPACED.sub(r" \g<0> ", text)) if rare else []
    rare_by_token = [[word for word in codes_by_word(token) if word in rare] for token in tokens]
    # The subject is what the query says apart from its rare words and the words of any lookup.
    subject_by_token = [
        [] if words else _subject_terms(token)
        for token, words in zip(tokens, rare_by_token, strict=True)
    ]
    subject = list({term for terms in subject_by_token for term in terms})
    last_subject = max((at for at, terms in enumerate(subject_by_token) if terms), default=-1)
    lower = " ".join(tokens).lower()
    asks_the_meaning = _ASKS_THE_MEANING.search(lower)
    asks_how = _ASKS_HOW.search(lower)

    asked: set[str] = set()
    incidental: set[str] = set()
    for at, words in enumerate(rare_by_token):
        if not words:
            continue
        before = " ".join(tokens[max(at - _WORDS_BEFORE, 0) : at]).lower()
        is_error = _NAMES_AN_ERROR.search(before) or _ERROR_CODE.fullmatch(tokens[at])
        describes_next = any(subject_by_token[at + 1 : at + 2])  # As in "the arm64 cache".
        has_cue = (
            asks_the_meaning
            or _ASKS_FOR_NEXT.search(before)
            or (at > last_subject and _ASKS_FOR_LAST.search(before))
        )
        if is_error and not asks_how and not _AFTERWARDS.search(before):
            asked.update(words)
        elif _CIRCUMSTANCE.search(before):
            incidental.update(words)
        elif not subject or (has_cue and not describes_next) or cooccurs(words[0], subject):
            asked.update(words)
        elif describes_next:
            incidental.update(words)
    if not asked and not subject:  # A query such as "on arm64" has nothing else to be about.
        return Roles(asked=incidental, incidental=set())
    return Roles(asked, incidental - asked)


def _subject_terms(token: str) -> list[int]:
    return [term for term in QueryTerms.of(token).content_stems if term not in _LOOKUP_WORDS]

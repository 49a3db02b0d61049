"""Tells a word that the end of a line broke (lit-tle) from a compound (asbestos-free)."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Container

BREAK = "\ufffe"  # PDFium's mark for a hyphen and the end of a line.

_WORD = re.compile(r"\w+(?:-\w+)*")
_BROKEN = re.compile(rf"(?<![\w-])([\w-]++){BREAK}(?=(\w+)(-?))")
# The languages whose compounds have hyphens, with their most common words. English wins a tie.
_LANGUAGES = {
    "en": "the of and is with",
    "es": "el los las y del",
    "fr": "le les et est des",
    "it": "il di che è della",
    "pt": "os não uma em ao",
    "ru": "и в не на что",
}
# Endings that the dictionary also has as words. It is American, so it lacks "colour".
_ENDINGS = re.compile("ables?|ages?|al|ants?|ate[ds]?|ed|ers?|es|ing|ions?|isms?|less|ness|ours?")
_PARTICLES = ("by", "in", "of", "on", "to", "up")  # As in "built-in".
# These words end compounds whose first part is often a name or a term that no dictionary has.
_SECOND_PARTS = re.compile(
    "aware|based|compatible|dependent|driven|enabled|free|friendly|induced|level|like|only"
    "|oriented|powered|related|specific|style|type"
)


def dehyphenate(pages: list[str]) -> list[str]:
    """Replaces each `BREAK` with a hyphen in a compound, and with nothing in a broken word.

    The spelling of the same word elsewhere in the document decides. Failing that, a dictionary
    does.
    """
    if not any(BREAK in page for page in pages):
        return pages
    unbroken_text = re.sub(rf"\b\w++(?:{BREAK}\w*+)+", " ", "\n".join(pages)).lower()
    counts = Counter(_WORD.findall(unbroken_text))
    words = {part for word in counts for part in word.split("-")}
    pairs = {pair for word in counts for pair in itertools.pairwise(word.split("-"))}
    dictionary = functools.cache(lambda: _dictionary_for(counts))

    def is_compound(before: str, tail: str, has_more_parts: bool) -> bool:
        """Returns whether the hyphen between `before` and `tail` belongs to the word."""
        head = before.rpartition("-")[2]
        if not (head.isalpha() and tail[0].isalpha()):  # As in a part number.
            return True
        if head[-1].isupper() != tail[0].isupper():  # As in "DNA-based" and "anti-Stokes".
            return len(head) > 1 or not tail.islower() or (head + tail).lower() not in words
        head, tail = head.lower(), tail.lower()
        if (head, tail) in pairs or head + tail in words:
            return (head, tail) in pairs and counts[f"{head}-{tail}"] >= counts[head + tail]
        known = dictionary()
        if head + tail in known or _ENDINGS.fullmatch(tail):
            return False
        if _SECOND_PARTS.fullmatch(tail):
            return True
        if head in known and tail in known:
            return len(tail) > 2 or has_more_parts or "-" in before or tail in _PARTICLES
        # A short word may well be a syllable too.
        return all(len(part) > 3 and part in words for part in (head, tail)) and bool(known)

    def resolve(found: re.Match[str]) -> str:
        return found[1] + ("-" if is_compound(found[1], found[2], bool(found[3])) else "")

    return [_BROKEN.sub(resolve, page).replace(BREAK, "-") for page in pages]


def _dictionary_for(counts: Counter[str]) -> Container[str]:
    """Returns the dictionary of the text's language, which its most common words reveal.

    The result is empty if fewer than half of the longer words are in that dictionary. The text is
    then in another language, whose syllables might be mistaken for English words.
    """
    language = max(_LANGUAGES, key=lambda each: sum(counts[w] for w in _LANGUAGES[each].split()))
    known = _dictionary(language)
    found = [word in known for word in counts.elements() if word.isalpha() and len(word) > 3]
    return known if 2 * sum(found) >= len(found) else ()


@functools.cache
def _dictionary(language: str) -> Container[str]:
    from spellchecker import SpellChecker

    return SpellChecker(language).word_frequency.dictionary

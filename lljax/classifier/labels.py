"""Which labels are one class, and which are probably mistakes."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from lljax.data.tasks.task import fold
from lljax.errors import require

_SEPARATORS = (";", r"\|", ",", "/", r"[;|,/]")
_WEAK_SEPARATORS = (r"[;|,]", r"\s*[&+]\s*| and ", " ")
_QUOTED_LIST = re.compile(r"""[\[({] ?(["']).+\1,? ?(["']).+\2 ?[\])}]""")
_LONGEST_COMPARED = 100


def key_of(label: Any) -> str:
    """What the spellings of one class's label have in common."""
    return fold(str(label))


def refuse_lists(new: Mapping[str, Any], keys: Collection[str]) -> None:
    """Refuses a `new` label that lists several of the classes, whose `keys` include its own."""
    for key, label in new.items():
        require(
            not _listed(key, keys) and not _QUOTED_LIST.fullmatch(key),
            f"The label {label!r} is a list of labels, so nothing was learnt. Give the example one "
            "label, or a row for each. For one class of this name, learn it under another label "
            "and rename it.",
        )


def look_alikes(new: Collection[str], keys: Collection[str]) -> list[tuple[str, str]]:
    """Pairs of a new key and another that it is one typing error from, lists or is listed by."""
    by_variant: dict[tuple[str, ...], list[str]] = {}
    for key in keys if new else ():
        for variant in _variants(key):
            by_variant.setdefault(variant, []).append(key)
    pairs = []
    for key in new:
        others = {other for variant in _variants(key) for other in by_variant[variant]}
        for separator in _WEAK_SEPARATORS:
            parts = _parts(key, separator)
            # "card declined" beside "card" is a usual pair of classes, and "card;refund" is not.
            if separator == _WEAK_SEPARATORS[0] or all(part in keys for part in parts):
                others.update(part for part in parts if part in keys)
        pairs += [(key, other) for other in sorted(others - {key})]
    for key in keys if new else ():
        pairs += [(part, key) for part in _listed(key, keys) if part in new and key not in new]
    return pairs


def _listed(key: str, keys: Collection[str]) -> list[str]:
    """The classes that `key` is a list of, if it is one."""
    splits = (_parts(key, separator) for separator in _SEPARATORS)
    return next((parts for parts in splits if parts[1:] and all(p in keys for p in parts)), [])


def _parts(key: str, separator: str) -> list[str]:
    parts = (part.strip(" \"'") for part in re.split(separator, key.strip("[]{}")))
    return [part for part in parts if part]


def _variants(key: str) -> Iterator[tuple[str, ...]]:
    """Two keys share one if a letter was dropped, added, changed or swapped with the next.

    Numbers and lone letters must agree, since they tell "level 1" from "level 2".
    """
    words = re.split(r"[\s_.-]+", key)
    marks = (*re.findall(r"\d+", key), *(word for word in words if len(word) == 1))
    joined = "".join(words)
    if 3 <= len(joined) <= _LONGEST_COMPARED and re.search(r"[^\W\d]", joined):
        yield joined, *marks
        if len(joined) > 4:  # Short words differ by a letter all the time.
            yield from ((joined[:n] + joined[n + 1 :], *marks) for n in range(len(joined)))
        elif joined.endswith("s"):
            yield joined[:-1], *marks

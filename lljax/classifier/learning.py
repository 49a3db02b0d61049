"""Taking in examples, and fitting the head to all that are held."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lljax.classifier.body import Body
from lljax.classifier.history import History
from lljax.classifier.inputs import Inputs
from lljax.classifier.labels import key_of, look_alikes, refuse_lists
from lljax.classifier.store import Class, Database, Tables
from lljax.errors import require
from lljax.heads import Head, fit_head
from lljax.heads.logistic import MOST_CLASSES, most_per_class

_Batch = dict[bytes, dict[str, Any]]  # For each input's hash, its labels by their keys.

_NEIGHBOURS, _COMPARED = 3, 200
_CONFUSED = 0.3  # Guessing gets half of two classes' examples wrong.
_FEWEST_FOR_SPREAD = 3
# Times as far from a class as its own examples are. On CLINC150, one or two examples are this near
# in nine cases of ten if they are of that class, and in about one of ten if they are of a new one.
_AS_NEAR = 1.25


@dataclass(frozen=True)
class Learnt:
    """What `Classifier.learn` did.

    Attributes:
        added: How many inputs were new.
        relabelled: How many were known under another label, and now have the one given.
        known: How many rows repeated what was known, or another row.
        ambiguous: How many inputs came with several labels at once. Each of those counts.
        new_classes: Their labels.
        alike: Pairs of a new class and another whose label or examples are much like its own.
        kept: How many rows had a label that was corrected since. The corrections stand.
        renamed: Pairs of a label that was renamed or merged, and the class that took its rows.
    """

    added: int
    relabelled: int
    known: int
    ambiguous: int
    new_classes: list[Any]
    alike: list[tuple[Any, Any]]
    kept: int
    renamed: list[tuple[Any, Any]]


def learn(
    database: Database, body: Body, inputs: Inputs, labels: Sequence[Any], overwrite: bool
) -> Learnt:
    """Stores the examples and fits the head, in one transaction after the model has worked."""
    body.check(inputs)
    given: _Batch = {}
    places: dict[bytes, int] = {}
    for place, label in enumerate(labels):
        places[hash_ := inputs.hash(place)] = place
        given.setdefault(hash_, {}).setdefault(key_of(label), label)
    with database.transaction() as tables:
        before, history = tables.classes(), History(tables)
        held = {hash_: tables.classes_of(hash_) for hash_ in given}
        wanted, renamed, kept = given, list[tuple[Any, Any]](), 0
        if not overwrite:
            wanted, renamed = _follow_renames(given, before, history)
            # A batch of nothing but changes is no old file: its author means every row.
            all_change = all(held[h] and own.keys() != held[h] for h, own in wanted.items())
            if not all_change or history.has_batch(given):
                wanted, kept = _keep_corrections(wanted, held, history)
    changed = {hash_: own for hash_, own in wanted.items() if own.keys() != held[hash_]}
    _check_new_labels(changed, before)
    new = [hash_ for hash_ in changed if not held[hash_]]
    features = body.features(inputs, [places[hash_] for hash_ in new], True) if new else ()

    classes, alike = before, []
    if changed:
        with database.transaction() as tables:
            vectors, history = dict(zip(new, features, strict=True)), History(tables)
            for hash_, own in changed.items():
                vector = tables.vector(hash_) if held[hash_] else vectors[hash_].tobytes()
                tables.put(hash_, own, vector)
                history.add_correction(hash_, held[hash_] - own.keys())
            if new or len(given) > 1:  # One example can be corrected back and forth.
                history.add_batch(given)
            classes, head = refit(tables)
            for key in (new_keys := [key for key in classes if key not in before]):
                history.add_class(key)
            alike = _alike(tables, classes, head, new_keys) if head else []
    return Learnt(
        added=len(new),
        relabelled=len(changed) - len(new),
        known=len(labels) - sum(map(len, changed.values())) - kept,
        ambiguous=sum(len(own) > 1 for own in wanted.values()),
        new_classes=[each.label for key, each in classes.items() if key not in before],
        alike=alike,
        kept=kept,
        renamed=renamed,
    )


def _follow_renames(
    batch: _Batch, classes: Mapping[str, Class], history: History
) -> tuple[_Batch, list[tuple[Any, Any]]]:
    """The batch with each renamed label replaced, and the pairs of old and new label."""
    labels = {key: label for own in batch.values() for key, label in own.items()}
    found = {old: history.renamed_to(old) for old in labels if old not in classes}
    moves = {old: (new, classes[new].label) for old, new in found.items() if new and new in classes}
    moved = {
        hash_: dict(moves.get(key, (key, label)) for key, label in own.items())
        for hash_, own in batch.items()
    }
    return moved, [(labels[old], label) for old, (_, label) in moves.items()]


def _keep_corrections(
    batch: _Batch, held: Mapping[bytes, set[str]], history: History
) -> tuple[_Batch, int]:
    """The batch without the labels that its inputs were corrected from, and how many those were."""
    rest, dropped = {}, 0
    for hash_, own in batch.items():
        stale = {key for key in own.keys() - held[hash_] if history.had(hash_, key)}
        dropped += len(stale)
        others = {key: label for key, label in own.items() if key not in stale}
        if not stale or others.keys() - held[hash_]:
            rest[hash_] = others
    return rest, dropped


def _check_new_labels(batch: _Batch, classes: Mapping[str, Class]) -> None:
    new = {key: label for own in batch.values() for key, label in own.items() if key not in classes}
    require(
        len(classes) + len(new) <= MOST_CLASSES,
        f"A classifier has at most {MOST_CLASSES:,} classes, and this would give it "
        f"{len(classes) + len(new):,}. Check the column of labels.",
    )
    refuse_lists(new, {*classes, *new})


def refit(tables: Tables) -> tuple[dict[str, Class], Head | None]:
    classes, head = tables.classes(), None
    if classes:
        most = most_per_class(np.array([each.examples for each in classes.values()]))
        own = [tables.vectors(key, most) for key in classes]
        head = fit_head(np.concatenate(own), np.repeat(range(len(own)), [*map(len, own)]))
    tables.set_head(head, [each.label for each in classes.values()])
    return classes, head


def _alike(
    tables: Tables, classes: Mapping[str, Class], head: Head, new: list[str]
) -> list[tuple[Any, Any]]:
    keys, pairs = list(classes), look_alikes(new, classes)
    for key in new:
        number = keys.index(key)
        distances = np.square(head.means - head.means[number]).sum(1)
        for other in (keys[n] for n in distances.argsort()[: _NEIGHBOURS + 1] if n != number):
            if _look_alike(*(tables.vectors(each, _COMPARED) for each in (key, other))):
                pairs.append((key, other))
    # Where both are new, the smaller class is more likely to be the mistake.
    pairs.sort(key=lambda pair: classes[pair[0]].examples)
    once: dict[frozenset[str], tuple[Any, Any]] = {}
    for key, other in pairs:
        once.setdefault(frozenset((key, other)), (classes[key].label, classes[other].label))
    return list(once.values())


def _look_alike(new: np.ndarray, other: np.ndarray) -> bool:
    """Whether two classes' vectors could be those of one class."""
    if len(other) < _FEWEST_FOR_SPREAD:
        return False
    if len(new) < _FEWEST_FOR_SPREAD:
        return _to_mean(new, other).mean() < _AS_NEAR * _to_rest(other).mean()
    # The share of each class's examples that are nearer to the other than to the rest of their own.
    strays = [np.mean(_to_mean(a, b) < _to_rest(a)) for a, b in ((new, other), (other, new))]
    return bool(np.mean(strays) >= _CONFUSED)


def _to_mean(vectors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Squared distances to the mean of `others`, scaled to leave out that mean's own error."""
    return np.square(vectors - others.mean(0)).sum(1) / (1 + 1 / len(others))


def _to_rest(vectors: np.ndarray) -> np.ndarray:
    """`_to_mean` of each vector and all the rest."""
    return np.square(vectors - vectors.mean(0)).sum(1) * len(vectors) / (len(vectors) - 1)

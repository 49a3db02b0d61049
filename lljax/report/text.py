"""How names and scores are written in every kind of report."""

import re

from lljax.errors import harmless

MISSING = "-"

_DISPLAY_NAMES = {"bm25": "BM25", "f1": "F1", "mrr": "MRR", "ndcg": "nDCG"}
_DISPLAY_NAMES |= {
    "macro_f1": "Macro-F1",
    "micro_f1": "Micro-F1",
    "clean_auc": "AUC for clean labels",
    "backward_transfer": "BWT",
    "forward_transfer": "FWT",
}
_SPACES = re.compile(r"\s+")


def printable(text: object) -> str:
    """The text on one line, with a replacement mark for each character that a terminal acts on."""
    return harmless(_SPACES.sub(" ", str(text)))


def display_name(key: str) -> str:
    """A metric's or a baseline's name as a heading: `mrr@10` is MRR@10."""
    name, at, cutoff = key.partition("@")
    return _DISPLAY_NAMES.get(name, name.replace("_", " ").capitalize()) + at + cutoff


def format_score(score: float | None, std: float | None = None) -> str:
    if score is None:
        return MISSING
    return f"{score:z.1f}" if std is None else f"{score:z.1f} ± {std:.1f}"

"""How names and scores are written in every kind of report."""

import re

from lljax.errors import harmless

MISSING = "-"

_DISPLAY_NAMES = {"bm25": "BM25", "f1": "F1", "mrr": "MRR", "ndcg": "nDCG"}
_DISPLAY_NAMES |= {
    "macro_f1": "Macro-F1",
    "micro_f1": "Micro-F1",
    "rouge_l": "ROUGE-L",
    "clean_auc": "AUC for clean labels",
    "backward_transfer": "BWT",
    "forward_transfer": "FWT",
}
_SPACES = re.compile(r"\s+")


def printable(text: object) -> str:
    """Puts text on one line, and replaces the characters that a terminal would act on."""
    return harmless(_SPACES.sub(" ", str(text)))


def display_name(key: str) -> str:
    """Returns a metric's or a baseline's name as a heading, such as MRR@10 for `mrr@10`."""
    name, at, cutoff = key.partition("@")
    return _DISPLAY_NAMES.get(name, name.replace("_", " ").capitalize()) + at + cutoff


def format_score(score: float | None, std: float | None = None) -> str:
    if score is None:
        return MISSING
    return f"{score:z.1f}" if std is None else f"{score:z.1f} ± {std:.1f}"

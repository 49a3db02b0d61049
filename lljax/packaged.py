"""The files that come with lljax, and the names of its default models. It is quick to import."""

import itertools
from pathlib import Path

SENTENCE_ENCODER = "ibm-granite/granite-embedding-30m-english"
IMAGE_ENCODER = "facebook/dinov2-small"
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

_PACKAGE = Path(__file__).parent
# A wheel holds the configs and the manual inside the package. In a checkout they lie beside it.
HOME = _PACKAGE if (_PACKAGE / "gin_configs").is_dir() else _PACKAGE.parent
PACKAGED = HOME / "gin_configs"


def names() -> list[str]:
    """Returns the packaged configs' names, as `--gin_file` takes them.

    Those in t5x/ are left out, since they are for T5X's own trainer.
    """
    found = (path.relative_to(PACKAGED).as_posix() for path in PACKAGED.rglob("*.gin"))
    return sorted(name for name in found if not name.startswith("t5x/"))


def is_whole(name: str) -> bool:
    """Returns whether a packaged config runs by itself, unlike an overlay for another config."""
    return "/" not in name.removeprefix("small/") and name != "smoke.gin"


def purpose(name: str) -> str:
    """Returns the comment at the top of a packaged config, as one line."""
    lines = (PACKAGED / name).read_text("utf-8").splitlines()
    opening = itertools.takewhile(lambda line: line.startswith("# "), lines)
    return " ".join(line.removeprefix("# ") for line in opening)

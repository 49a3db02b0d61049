"""The files that come with lljax, and its default models. This loads nothing heavy."""

import itertools
from pathlib import Path

SENTENCE_ENCODER = "ibm-granite/granite-embedding-30m-english"
IMAGE_ENCODER = "facebook/dinov2-small"

_PACKAGE = Path(__file__).parent
# A wheel holds them inside the package, and a checkout beside it.
HOME = _PACKAGE if (_PACKAGE / "gin_configs").is_dir() else _PACKAGE.parent
PACKAGED = HOME / "gin_configs"


def names() -> list[str]:
    """As `--gin_file` takes them. Those in t5x/ are for T5X's own trainer, and are left out."""
    found = (path.relative_to(PACKAGED).as_posix() for path in PACKAGED.rglob("*.gin"))
    return sorted(name for name in found if not name.startswith("t5x/"))


def is_whole(name: str) -> bool:
    """Whether it runs alone, and is not an overlay."""
    return "/" not in name.removeprefix("small/") and name != "smoke.gin"


def purpose(name: str) -> str:
    """The comment that it opens with."""
    lines = (PACKAGED / name).read_text("utf-8").splitlines()
    opening = itertools.takewhile(lambda line: line.startswith("# "), lines)
    return " ".join(line.removeprefix("# ") for line in opening)

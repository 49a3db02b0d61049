"""The manual's pages, and the code in them."""

import re
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
ALL = {path.name: path for path in [ROOT / "README.md", ROOT / "BUILD.md", *ROOT.glob("docs/*.md")]}
# tests/test_docstrings.py runs the reference's examples.
WRITTEN = sorted(ALL.keys() - {"reference.md"})
_COMMAND = re.compile(r"^\s*(\$ )?(lljax|python|pytest|make|pip|launch/tpu\.sh) ", re.MULTILINE)


class Step(NamedTuple):
    """What a reader does: types a command of `sh`, runs a block of `python`, or saves a `file`."""

    kind: str
    text: str
    line: int


def tokens(text):
    return MarkdownIt().enable("table").parse(text)


def steps(text):
    for block in tokens(text):
        if block.type not in ("fence", "code_block"):
            continue
        code, line = block.content, block.map[0] + 2
        if re.match(r"# \w+\.(py|gin)\n", code):
            yield Step("file", code, line)
        elif block.info == "python":
            yield Step("python", code, line)
        elif block.info == "sh":
            yield from _commands(code, line)
        else:
            is_data = block.info in ("", "json", "text") and not _COMMAND.search(code)
            assert is_data, f"Line {line}: mark a block of code as sh or python, so that it is run."


def _commands(code, first_line):
    """One for each line or loop, and for each side of an `&&`, without comments."""
    text = ""
    for number, line in enumerate(code.splitlines(), first_line):
        text += re.sub(r"""('[^']*'|"[^"]*")|(^|\s+)#.*""", r"\1", line) + "\n"
        if text.endswith("\\\n"):
            text = text.removesuffix("\\\n")
        elif not text.startswith("for ") or line.startswith("done"):
            yield from (Step("sh", x.strip(), number) for x in text.split(" && ") if x.strip())
            text = ""
    assert not text, f"Line {first_line}: the block ends within a command."


def mentions(text):
    """The commands within sentences and tables."""
    spans = (child for token in tokens(text) for child in token.children or ())
    return [s.content for s in spans if s.type == "code_inline" and _COMMAND.match(s.content)]

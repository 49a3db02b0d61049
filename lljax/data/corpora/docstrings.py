"""Splits a NumPy- or Google-style docstring into its summary and the rest, as plain prose."""

import re
import textwrap
from collections.abc import Iterator

_KEPT_SECTIONS = (
    "args|arguments|parameters|other parameters|keyword args|returns?|yields|raises|warns|"
    "notes?|warnings?"
)
_DROPPED_SECTIONS = "examples?|example usage|usage|references?|see also|methods|attributes"
_GOOGLE_HEADING = re.compile(rf"({_KEPT_SECTIONS}|{_DROPPED_SECTIONS}):+(?:\s+(.*))?", re.I)
_ADMONITION = re.compile(r"\.\. (?:note|warning|caution|important|tip) ?::(.*)", re.I)
_RULE = re.compile(r"[-=~^+|][-=~^+|: ]{2,}")
_SIGNATURE = re.compile(r"(?:[\w, ]+ = )?[\w.]+\(.*[)\]](?: -> [^\n]*)?", re.S)
_SENTENCE_END = re.compile(r"(?<!\b[A-Za-z])(?<!\bvs)(?<!\bal)\.\s+(?=[A-Z])")
# SciPy adds the same paragraphs on array backends and on batches to hundreds of functions.
_BOILERPLATE = re.compile(
    r"(?:\*\*Array API Standard Support\*\*|The documentation is written assuming array arguments)"
    r".*?(?=\n[^\n]+\n-{3,}\n|\Z)",
    re.S,
)
_INLINE_MARKUP = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\s*\[[\w#-]+\]_(?!\w)", ""),  # Citations.
        (r"`([^`<]+?)\s*<[^`>]+>`_*", r"`\1`"),  # Links.
        (r"(?::\w+)+:`", "`"),  # Roles.
        (r"`~\.?(?=\w+\.)", "`"),
        (r"<?https?://\S+", ""),
        (r"`_+(?!\w)|`", ""),
        (r"(?<![\w*])\*{1,2}(\w[^*]*?)(?<=\S)\*{1,2}(?![\w*])", r"\1"),  # Emphasis.
        (r"\\(?:math\w+|text\w*|operatorname|left|right)\b", ""),
        (r"\\(?=[A-Za-z])", " "),
        (r"[\\{}]", ""),
        (r"\s*::(?!\S)", ":"),
        (r"\s+", " "),
    ]
]


def split_summary(docstring: str) -> tuple[str, str]:
    """Returns a dedented docstring's first sentence, and the rest as prose. Either may be empty.

    The summary serves as a query, so every repetition of it is removed from the rest.
    """
    blocks = re.split(r"\n\s*\n", _BOILERPLATE.sub("", docstring).strip())
    while blocks and _SIGNATURE.fullmatch(blocks[0].strip()):
        del blocks[0]
    if blocks and _SIGNATURE.fullmatch(blocks[0].partition("\n")[0]):
        blocks[0] = textwrap.dedent(blocks[0].partition("\n")[2])
    opening, *rest = "\n".join(_prose_lines("\n\n".join(blocks))).strip().split("\n\n")
    if _GOOGLE_HEADING.match(opening):
        return "", _strip_markup(" ".join([opening, *rest]))
    summary, *more = _SENTENCE_END.split(_strip_markup(opening), maxsplit=1)
    summary = summary.rstrip(".: ")
    text = " ".join([*more, _strip_markup(" ".join(rest))])
    if words := re.findall(r"[^\W_]+", summary):
        recurrence = re.compile(
            r"(?<![^\W_])" + r"[\W_]+".join(words) + r"[^\W_]*\.?", re.IGNORECASE
        )
        while recurrence.search(text):  # A cut can join two halves into another recurrence.
            text = recurrence.sub("", text)
    return summary, " ".join(text.split())


def _prose_lines(docstring: str) -> Iterator[str]:
    """Yields the lines of a docstring, without examples, references, tables and directives."""
    lines = docstring.splitlines()
    in_dropped_section = in_doctest = False
    dropped_indent: int | None = None  # Lines that are indented further than this are dropped.
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        text = line.strip()
        indent = len(line) - len(line.lstrip())
        if not text:
            in_doctest = False
            yield ""
            continue
        if dropped_indent is not None and indent > dropped_indent:
            continue
        dropped_indent = None
        if re.fullmatch(r"[A-Za-z ]+:?", text) and re.fullmatch(r"-{3,}", following.strip()):
            in_dropped_section = bool(re.fullmatch(_DROPPED_SECTIONS, text.rstrip(":"), re.I))
            if not in_dropped_section:
                yield f"\n{text.rstrip(':')}:"
        elif in_dropped_section or in_doctest or _RULE.fullmatch(text) or text.startswith("|"):
            continue
        elif text.startswith(">>>"):
            in_doctest = True
        elif heading := _GOOGLE_HEADING.fullmatch(text):
            if re.fullmatch(_DROPPED_SECTIONS, heading[1], re.I):
                dropped_indent = indent
            else:
                yield f"\n{text}"
        elif admonition := _ADMONITION.fullmatch(text):
            yield f"\nNote: {admonition[1]}"
        elif text.startswith(".. "):
            dropped_indent = indent
        else:
            yield re.sub(r"^[-*] ", "", text).replace(" : ", ": ")
            if text.endswith("::"):
                dropped_indent = indent


def _strip_markup(text: str) -> str:
    for pattern, replacement in _INLINE_MARKUP:
        text = pattern.sub(replacement, text)
    return text.strip()

"""Superscripts, subscripts and formulas on one line, as people type them: 10^6, H2O, (a+b)/2.

A reader wraps each part in a pair of marks as it walks its tree, and `render` replaces them.
The marks are noncharacters, which Unicode keeps for a program's own use.
"""

import re

Marks = tuple[str, str]  # What goes before a part, and what goes after it.

_END = "\ufdd0"
PLAIN: Marks = "", ""
SUPERSCRIPT: Marks = "\ufdd1", _END
SUBSCRIPT: Marks = "\ufdd2", _END
NUMERATOR: Marks = "\ufdd3", _END
DENOMINATOR: Marks = "\ufdd4", _END
GROUP: Marks = "\ufdd5", _END  # It gets brackets, unless it is one number or one word.

_MARK = re.compile("([\ufdd0-\ufdd5])")
_ONE_TERM = re.compile(r"[-−–+]?(\d+([.,]\d+)*|[^\W\d]+)[-−+]?|\([^()]*\)|\[[^\[\]]*\]")
# Endings of ordinals and of abbreviations, which belong to their word.
_ENDING = re.compile(r"st|nd|rd|th|e|er|re|ère|ème|nde|lle|me|o|º|ª")
_TYPED_FRACTION = re.compile("\ufdd1(\\d+)\ufdd0[/⁄]\ufdd2(\\d+)\ufdd0")


def render(text: str) -> str:
    """Replaces each pair of marks, and the part between them, with plain text."""
    if not _MARK.search(text):
        return text
    text = _TYPED_FRACTION.sub("\ufdd3\\1\ufdd0\ufdd4\\2\ufdd0", text)
    first, *rest = _MARK.split(text)
    stack = [("", [first])]  # The opening mark of each unfinished part, and its pieces so far.
    just_closed = None  # The part that the previous mark closed, if no text has come since.
    for mark, following in zip(rest[::2], rest[1::2], strict=True):
        if just_closed and mark == just_closed[0] and mark in (SUPERSCRIPT[0], SUBSCRIPT[0]):
            # Word splits one exponent into several wherever it was edited, so reopen the last.
            stack[-1][1].pop()
            stack.append(just_closed)
        elif mark != _END:
            stack.append((mark, []))
        just_closed = None
        if mark == _END and len(stack) > 1:
            opening, pieces = stack.pop()
            outer_pieces = stack[-1][1]
            before = outer_pieces[-1][-1:] if outer_pieces else ""
            if rendered := _render_part(opening, "".join(pieces), before, following[:1]):
                outer_pieces.append(rendered)
                just_closed = None if following else (opening, pieces)
        if following:
            stack[-1][1].append(following)
    return "".join(piece for _, pieces in stack for piece in pieces)


def _render_part(mark: str, text: str, before: str, after: str) -> str:
    """Writes one marked part as plain text. `before` and `after` are the characters beside it."""
    if not (inner := text.strip()):
        return text
    term = inner if _ONE_TERM.fullmatch(inner) or len(inner) == 1 else f"({inner})"
    if mark in (SUPERSCRIPT[0], SUBSCRIPT[0]) and not before.strip() and re.search(r"\w{3}", inner):
        return text  # A raised or lowered word that follows no base is only small print.
    if mark == SUPERSCRIPT[0]:
        is_ending = _ENDING.fullmatch(inner) and (before.isdigit() or len(inner) > 1)
        if is_ending or inner.startswith("[") or not re.search(r"\w", inner):  # Or a sign, as ®.
            return text
        term = f"^{term}"
    elif mark == SUBSCRIPT[0]:
        if inner.isdigit() and not before.isdigit():  # People search for CO2.
            return text
        term = f"_{term}"
    elif mark == NUMERATOR[0]:
        return f" {term}" if before.isalnum() else term
    elif mark == DENOMINATOR[0]:
        term = f"/{term}"
    needs_space = text[-1].isspace() or (after.isalnum() and term[-1].isalnum())
    return f"{term} " if needs_space else term

"""Reads questions in the layouts of SQuAD, QuAC, MRQA and TriviaQA, or one to a row."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from etils import epath

from lljax.data import formats
from lljax.data.formats import Record
from lljax.data.questions.domain import Question
from lljax.errors import UserError
from lljax.store import buckets

# An answer's offset may be wrong by this many characters, as from counting from 1 or trimming.
_OFFSET_TOLERANCE = 2
# A letter of a script that puts spaces between words, unlike Thai to Burmese, Khmer and CJK.
_SPACED_LETTER = r"[^\W\u0e00-\u109f\u1780-\u17ff\u3040-\ud7af]"


def read_questions(
    path: epath.PathLike,
    skipped: Counter[str] | None = None,
    *,
    answered: bool = True,
    evidence_characters: int = 10_000,
) -> list[Question]:
    r"""Reads the questions of a file, and detects the file's layout from its content.

    Args:
        path: A JSON or JSON Lines file in the layout of SQuAD, QuAC, MRQA or TriviaQA, or a file
            with a `context`, a `question` and an `answer` in each row.
        skipped: A counter to which the number of questions that are left out is added, by reason.
        answered: Whether to read the answers. If so, questions with no answer are left out.
        evidence_characters: The number of characters of its documents that a TriviaQA question
            gets as its context.

    Returns:
        The questions, in the order of the file.

    Example:
        >>> from pathlib import Path
        >>> from lljax.data.questions import read_questions
        >>> _ = Path("tea.csv").write_text("context,question,answer\nIt is green.,How?,green\n")
        >>> read_questions("tea.csv")[0].spans()
        [(6, 11)]
    """
    file, skipped = buckets.path(path), Counter() if skipped is None else skipped
    columns = ["context", "question", "answer"] if answered else ["context", "question"]
    questions = []
    for record in formats.read_rows(file, columns, {"answers": "answer"}):
        if isinstance(record.fields.get("Data"), list):
            found = _trivia(record, answered, evidence_characters)
        else:
            found = (_question(*pair, answered) for pair in _with_contexts(record))
        for each in found:
            if each.answers or not answered:
                questions.append(each)
            else:
                skipped["questions with no answer"] += 1
    return questions


def _within(record: Record, name: str) -> list[Record]:
    return [replace(record, fields=fields) for fields in record.nested(record.named(name), dict)]


def _with_contexts(record: Record) -> Iterator[tuple[Record, Record]]:
    """Yields each question's record, together with the record that has its context."""
    for name in ("data", "paragraphs"):
        if record.named(name) in record.fields and record.named("context") not in record.fields:
            for part in _within(record, name):
                yield from _with_contexts(part)
            return
    if record.named("qas") in record.fields:
        yield from ((question, record) for question in _within(record, "qas"))
    elif set(record.fields) != {"header"}:  # The first line of an MRQA file is not a question.
        yield record, record


def _question(record: Record, holder: Record, answered: bool) -> Question:
    text, name = record.text(record.named("question")), holder.named("context")
    key = record.text(record.named("id"), required=False)
    key = key or record.text(record.named("qid"), required=False)
    which = f" ({key})" if key else ""
    if not (text and holder.text(name)):
        raise record.error(f"a question{which} or its context is empty. Fix it.")
    context = str(holder.fields[name])  # With its spaces, which the offsets count.
    if not answered or record.fields.get("is_impossible") is True:
        return Question(context, text, id=key)
    answers = _answers(record)
    texts = tuple(dict.fromkeys(answer for answer, _ in answers))
    question = Question(context, text, texts, _mrqa_span(record, context), key)
    for answer, start in answers:
        if question.span is None and start is not None:
            question = question._replace(span=_nearest_span(context, answer, start))
    if texts and not question.spans():
        question = question._replace(span=_nearest_span(context, texts[0], -1))
        if not question.span:
            problem = (
                "is only part of a word in its context. Give its answer_start"
                if texts[0] in context
                else "is not in its context. Copy the answer from the context"
            )
            raise record.error(
                f"the answer {formats.excerpt(texts[0])} to {formats.excerpt(text)}"
                f"{which} {problem}, or remove the question."
            )
    return question


def _answers(record: Record) -> list[tuple[str, float | None]]:
    """Returns each answer's text, and the offset at which the file says that it starts."""
    given: Any = record.fields.get(record.named("answers"))
    if record.named("answers") not in record.fields:
        given = [{**record.fields, "text": record.text(record.named("answer"))}]
    elif isinstance(given, dict) and isinstance(given.get("text"), list):  # As Hugging Face has it.
        starts = given.get("answer_start")
        starts = dict(enumerate(starts if isinstance(starts, list) else ()))
        given = [{"text": t, "answer_start": starts.get(n)} for n, t in enumerate(given["text"])]
    answers = []
    for each in given if isinstance(given, list) else [given]:
        answer = replace(record, fields=each if isinstance(each, dict) else {"text": each})
        name = answer.named("answer_start")
        if text := answer.text("text"):
            answers.append(
                (text, answer.number(name) if answer.text(name, required=False) else None)
            )
    return answers


def _nearest_span(context: str, answer: str, start: float) -> tuple[int, int] | None:
    """Finds the mention of `answer` that is nearest to `start`, which is -1 if it is not known.

    Offsets in files are often a little wrong, as after a change of line ends.
    """
    if start >= 0 and context.startswith(answer, int(start)):
        return int(start), int(start) + len(answer)
    spans = Question(context, "", (answer,)).spans()
    spans = spans or [match.span() for match in re.finditer(_loose_pattern(answer), context)]
    if start >= 0:  # Part of a word counts if it is all that there is, or is right by the offset.
        parts = [match.span() for match in re.finditer(re.escape(answer), context)]
        spans += [span for span in parts if not spans or abs(span[0] - start) <= _OFFSET_TOLERANCE]
    return min(spans, key=lambda span: abs(span[0] - start), default=None)


def _loose_pattern(answer: str) -> str:
    """Returns a pattern for `answer` with any white space, and with its accents joined or apart.

    It also matches beside letters of a script that puts no spaces between words.
    """
    forms = (answer, *(unicodedata.normalize(form, answer) for form in ("NFC", "NFD")))
    spellings = "|".join(r"\s+".join(map(re.escape, form.split())) for form in forms)
    edge = f"(?!(?<={_SPACED_LETTER}){_SPACED_LETTER})"  # Not between two letters of one word.
    return f"{edge}(?:{spellings}){edge}"


def _mrqa_span(record: Record, context: str) -> tuple[int, int] | None:
    """Returns the first of MRQA's detected spans. Their ends are inclusive, and ours are not."""
    match record.fields.get("detected_answers"):
        case None | []:
            return None
        case [{"char_spans": [[int(first), int(last)], *_]}, *_] if (
            0 <= first <= last < len(context)
        ):
            return first, last + 1
    raise record.error('the "char_spans" of an answer are not in its context. Fix them.')


def _trivia(record: Record, answered: bool, characters: int) -> Iterator[Question]:
    """Reads TriviaQA's qa/NAME.json, whose documents are in the folder `evidence` beside `qa`."""
    evidence = record.path.resolve().parent.parent / "evidence"
    for item in _within(record, "Data"):
        # A question of the Web part may list Wikipedia's pages too, which are the other part's.
        is_web = item.fields.get("SearchResults")
        name, folder = ("SearchResults", "web") if is_web else ("EntityPages", "wikipedia")
        texts = [_evidence(evidence / folder, document) for document in _within(item, name)]
        context = "\n\n".join(text[: characters // len(texts)] for text in texts)
        answers: tuple[str, ...] = ()
        if answered and isinstance(item.fields.get("Answer"), dict):
            answer = replace(item, fields=item.fields["Answer"])
            answers = tuple(dict.fromkeys([answer.text("Value"), *answer.nested("Aliases", str)]))
        key = item.text("QuestionId", required=False)
        yield Question(context, item.text("Question"), answers, id=key)


def _evidence(folder: epath.Path, document: Record) -> str:
    name = document.text("Filename")
    if name.startswith("/") or ".." in name.split("/"):
        raise document.error(f"the Filename {formats.excerpt(name)} is outside {folder}.")
    if not (folder / name).exists():
        raise UserError(f"{folder / name} is missing. Unpack all of triviaqa-rc.tar.gz.")
    return "".join(formats.read_lines(folder / name)).strip()

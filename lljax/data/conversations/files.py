"""Reads a user's conversations, prompts with responses, or documents."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from etils import epath

from lljax.data import formats
from lljax.data.conversations.task import LanguageTask, Text, Texts
from lljax.data.formats import MissingColumnError, Record
from lljax.data.tasks.folders import find_splits
from lljax.data.tasks.task import Benchmark, in_order
from lljax.errors import UserError, require

# Each field's names, in the order in which they are looked for.
_PROMPT = ("prompt", "instruction", "question")
_RESPONSE = ("response", "completion", "answer", "output")
_SYSTEM = ("system", "system_prompt")
_MESSAGES = ("messages", "conversations")
_ROLES = {"system": "system", "user": "user", "human": "user"}
_ROLES |= {"assistant": "assistant", "gpt": "assistant"}
_DOCUMENTS = (".txt", ".md", ".markdown")
_LAYOUTS = "Give it the columns prompt and response, or text, or in JSON Lines messages."


def read_texts(path: epath.PathLike, skipped: Counter[str] | None = None) -> Texts:
    r"""Reads the examples in a file.

    Args:
        path: A table or JSON Lines with the columns `prompt` and `response`, or `messages`, or
            `text`. A .txt or .md file is one document.
        skipped: Counts the rows that are left out for being empty.

    Returns:
        The examples, in the file's order.

    Example:
        >>> from pathlib import Path
        >>> from lljax.data.conversations import read_texts
        >>> _ = Path("sums.csv").write_text("prompt,response\n2 + 2?,4\n")
        >>> read_texts("sums.csv")[0].messages
        (('user', '2 + 2?'), ('assistant', '4'))
    """
    path = epath.Path(path)
    if formats.suffix(path) in _DOCUMENTS:
        found = [Text(document="".join(formats.read_lines(path, any_length=True)).strip())]
    else:
        found = [*map(_text, _records(path, [("prompt", "response"), ("text",)]))]
    texts = Texts(text for text in found if any(text))
    require(texts, f"{path} has no examples. {_LAYOUTS}")
    if skipped is not None:
        skipped["rows with no text"] += len(found) - len(texts)
    return texts


def read_prompts(path: epath.PathLike) -> list[tuple[tuple[str, str], ...]]:
    """Reads what a model is to answer.

    Args:
        path: A table or JSON Lines with the column `prompt` or `messages`, or a .txt file with a
            prompt on each line.

    Returns:
        Each conversation, up to the user's last turn. A response that the file has is left out.
    """
    path = epath.Path(path)
    if formats.suffix(path) == ".txt":
        return [(("user", line.strip()),) for line in formats.read_lines(path) if line.strip()]
    prompts = []
    for record in _records(path, [("prompt",)]):
        messages = _conversation(record)
        if "user" not in dict(messages):
            raise record.error("it has no prompt. Give it the field prompt or messages.")
        prompts.append(tuple(messages[:-1] if messages[-1][0] == "assistant" else messages))
    return prompts


@dataclass(frozen=True)
class OwnLanguageTasks:
    r"""Your own tasks for a language model, read from DATA_DIR/TASK/train and perhaps test and dev.

    Attributes:
        data_dir: The folder that has a folder for each task.
        names: The names of the tasks to read, in order. None reads all, sorted by name.
        order: 0 keeps the tasks in order, and any other number is a fixed shuffle.
        test_share: The share of a task's prompts that is held back if it has no test or dev split.
        seed: Decides which are held back.

    Example:
        >>> from pathlib import Path
        >>> from lljax.data.conversations import OwnLanguageTasks
        >>> Path("tasks/sums").mkdir(parents=True)
        >>> _ = Path("tasks/sums/train.csv").write_text("prompt,response\n2 + 2?,4\n")
        >>> len(OwnLanguageTasks("tasks").load().tasks[0].train)
        1
    """

    data_dir: str | None = None
    names: Sequence[str] | None = None
    order: int = 0
    test_share: float = 0.1
    seed: int = 0

    def load(self) -> Benchmark[LanguageTask]:
        return self.load_after(())

    def load_after(self, learnt: Collection[str]) -> Benchmark[LanguageTask]:
        """Loads the tasks, less those of `learnt` whose training data is gone."""
        skipped, tasks = Counter[str](), []
        folders = find_splits(self.data_dir, self.names, "OwnLanguageTasks.names", learnt)
        for name in in_order([*folders], self.order):
            splits = {split: read_texts(path, skipped) for split, path in folders[name].items()}
            tasks.append(
                LanguageTask.of(name, **splits, test_share=self.test_share, seed=self.seed)
            )
        return Benchmark(" + ".join(folders), tasks, self.order, +skipped)


def _records(path: epath.Path, layouts: Sequence[Sequence[str]]) -> list[Record]:
    """Reads a file's rows. A table must have all the columns of one of the layouts."""
    aliases = {alias: names[0] for names in (_PROMPT, _RESPONSE) for alias in names[1:]}
    errors = []
    for columns in layouts:
        try:
            own = {alias: column for alias, column in aliases.items() if column in columns}
            return [*formats.read_rows(path, columns, own)]
        except MissingColumnError as error:
            errors.append(error)
    raise UserError(f"{errors[0]}\n{_LAYOUTS}" if len(layouts) > 1 else str(errors[0]))


def _text(record: Record) -> Text:
    if not _field(record, (*_MESSAGES, *_PROMPT, *_RESPONSE)):
        if not _field(record, ["text"]):
            raise record.error(
                f"it has only {formats.excerpt(', '.join(record.fields))}. {_LAYOUTS}"
            )
        if _field(
            record, ("label", "intent", "category", "class")
        ):  # As documents, the texts would be learnt without them.
            raise record.error("it has a text and a label. Rename them to prompt and response.")
        return Text(document=record.text(record.named("text")))
    messages = _conversation(record)
    roles = [role for role, _ in messages]
    if roles and ("user" not in roles or roles[-1] != "assistant"):
        missing = "response at its end" if "user" in roles else "prompt"
        raise record.error(f"it has no {missing}. Give it one, or remove the line.")
    return Text(tuple(messages))


def _conversation(record: Record) -> list[tuple[str, str]]:
    """Returns a row's turns. A field may hold text, or as in TRL a list of messages."""
    if record.fields.get(record.named("history")):
        raise record.error('it has a "history". Write the whole conversation as messages.')
    fields: dict[str, Sequence[str]] = {"system": _SYSTEM, "user": _PROMPT, "assistant": _RESPONSE}
    if _field(record, _MESSAGES):
        fields = {"system": _SYSTEM, "user": _MESSAGES}
    turns = []
    for role, names in fields.items():
        if not (name := _field(record, names)):
            continue
        if names is _MESSAGES or isinstance(record.fields[name], list):
            turns += _messages(record, name)
            continue
        parts = [record.label(name)]
        if role == "user":  # Alpaca's and Dolly's instructions each have a text beside them.
            parts += [
                record.text(record.named(each), required=False) for each in ("input", "context")
            ]
        if text := "\n\n".join(filter(None, parts)):
            turns.append((role, text))
    return turns


def _messages(record: Record, name: str) -> list[tuple[str, str]]:
    turns = []
    for fields in record.nested(name, dict):
        message = replace(record, fields=fields)
        role = message.text(_field(message, ("role", "from")) or "role")
        if role.casefold() not in _ROLES:
            raise record.error(f"it has the role {role!r}. Use system, user or assistant.")
        if not (text := message.text(_field(message, ("content", "value")) or "content")):
            raise record.error(f"a turn of the {role} is empty. Fill it in, or remove it.")
        if fields.get("weight", 1) != 1:
            raise record.error(
                "a turn has a weight, and all of the assistant's are learnt. Remove it."
            )
        turns.append((_ROLES[role.casefold()], text))
    return turns


def _field(record: Record, names: Sequence[str]) -> str | None:
    """Returns the record's spelling of the first of these names that it has."""
    return next((own for name in names if (own := record.named(name)) in record.fields), None)

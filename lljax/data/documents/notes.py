"""A folder's files as documents, one for each."""

import logging
import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from etils import epath

from lljax.data import formats
from lljax.data.corpus import Document
from lljax.data.documents.gitignore import IgnoreRules
from lljax.data.documents.readers import KINDS, NOTES, read_file
from lljax.data.formats.listing import is_hidden
from lljax.errors import UserError, require

__all__ = ["NOTES", "NoteFiles", "file_id", "list_files", "read_file", "read_notes"]

logger = logging.getLogger(__name__)

# The names under which files and folders are counted that are left out so that no secret leaks.
IGNORED = ("files that git ignores", "folders that git ignores")
LINKS = ("links to files", "links to folders")


@dataclass(frozen=True)
class NoteFiles:
    """Where notes were read. The paths are whole, with no link up to the root.

    Attributes:
        root: The folder within which a file's path is its id.
        source: The file or folder that was read.
        paths: The path of each file that has text, by its id.
        empty: The same for those that have none.
        excluded: The files and folders that were left out as ignored by git, or as links.
        include_ignored: Whether what git ignores was read too.
    """

    root: Path
    source: Path
    paths: dict[str, str]
    empty: dict[str, str]
    excluded: list[Path] = field(default_factory=list)
    include_ignored: bool = False


def file_id(path: str) -> str:
    """File systems differ in whether they keep a letter and its accent apart."""
    return unicodedata.normalize("NFC", path)


def list_files(
    folder: epath.PathLike,
    skipped: Counter[str],
    unreadable: dict[str, str] | None = None,
    excluded: list[Path] | None = None,
    include_ignored: bool = False,
) -> dict[str, Path]:
    """The files that `read_file` takes, by id and in order of path. None is opened.

    It leaves out hidden files, links, what git ignores, and an index among its own documents.

    Args:
        folder: A file's id is its path within this.
        skipped: Gains counts of what is left out.
        unreadable: Gains a message for each file that can have no id, and for each folder that
            cannot be listed. The key of a folder ends in "/", so that its files' ids start with it.
        excluded: Gains the files and folders that are left out as ignored by git, or as links.
        include_ignored: Whether to list what git ignores.
    """
    top = Path(folder)
    faults, excluded = (
        {} if unreadable is None else unreadable,
        [] if excluded is None else excluded,
    )

    def id_of(path: Path) -> str:
        return file_id(path.relative_to(top).as_posix())

    def walk() -> Iterator[Path]:
        pending: list[tuple[Path, IgnoreRules | None]] = [(top, None)]
        while pending:
            here, above = pending.pop()
            try:
                with os.scandir(here) as listing:
                    entries = [entry for entry in listing if not is_hidden(entry.name)]
                rules = None
                if not include_ignored:
                    rules = above.of_subfolder(here.name) if above else IgnoreRules.of_named(here)
            except OSError as error:
                verb = "list" if error.filename == str(here) else "read"
                problem = f"Cannot {verb} {error.filename or here}: {error.strerror}."
                problem += " Check the path and its permissions."
                require(here != top, problem)
                skipped["folders that cannot be read"] += 1
                faults[f"{id_of(here)}/"] = problem
                continue
            if any(entry.name == "index.lock" for entry in entries):
                continue
            for entry in entries:
                path = here / entry.name
                is_folder = os.path.isdir(path) if entry.is_symlink() else entry.is_dir()
                if not is_folder and formats.suffix(path) not in KINDS:
                    skipped["files of other kinds"] += 1
                elif entry.is_symlink() or (rules and rules.ignores(entry.name, is_folder)):
                    for_files, for_folders = LINKS if entry.is_symlink() else IGNORED
                    skipped[for_folders if is_folder else for_files] += 1
                    excluded.append(path)
                elif is_folder:
                    pending.append((path, rules))
                else:
                    yield path

    files: dict[str, Path] = {}
    for file in sorted(walk()):
        id_ = id_of(file)
        if id_ in files or (shown := id_.encode(errors="replace").decode()) != id_:
            cause = f"reads the same as {files[id_]}" if id_ in files else "is not UTF-8"
            faults[id_ if id_ in files else shown] = (
                f"The name of {str(file)!r} {cause}. Rename it."
            )
            skipped["files that cannot be read"] += 1
        else:
            files[id_] = file
    return files


def describe_excluded(skipped: Mapping[str, int]) -> list[str]:
    """Sentences that count what git ignores and the links, and say how to have them read."""
    advice = {
        IGNORED: "--include-ignored takes them in.",
        LINKS: "A link is read only if you name it.",
    }
    sentences = []
    for kinds, way_in in advice.items():
        if counts := [f"{skipped[kind]:,} {kind}" for kind in kinds if skipped.get(kind)]:
            sentences.append(f"Left out: {', '.join(counts)}. {way_in}")
    return sentences


def read_notes(
    source: Path,
    root: epath.PathLike | None,
    skipped: Counter[str],
    unreadable: dict[str, str],
    include_ignored: bool = False,
) -> tuple[list[Document], NoteFiles]:
    """A document for each file, whose id is its path within `root`. Warns of each that fails."""
    source = Path(os.path.abspath(source))
    is_folder = source.is_dir()
    folder = source if is_folder else source.parent
    folder = Path(os.path.abspath(os.path.expanduser(root or folder)))
    require(source.is_relative_to(folder), f"{source} is not within the root, {folder}.")
    within = source.relative_to(folder)
    files = NoteFiles(folder.resolve(), folder.resolve() / within, {}, {}, [], include_ignored)
    documents, faults, excluded, listed = [], dict[str, str](), list[Path](), [source]
    if is_folder:
        listed = [*list_files(source, skipped, faults, excluded, include_ignored).values()]
    files.excluded.extend(files.root / path.relative_to(folder) for path in excluded)
    prefix = f"{file_id(within.as_posix())}/" if within.parts else ""
    unreadable.update((prefix + id_, problem) for id_, problem in faults.items())
    for file in listed:
        id_ = file_id(file.relative_to(folder).as_posix())
        try:
            document = read_file(file, id_)
        except UserError as error:
            skipped["files that cannot be read"] += 1
            unreadable[id_] = str(error)
            continue
        (files.paths if document else files.empty)[id_] = str(files.root / file.relative_to(folder))
        if document:
            documents.append(document)
        else:
            skipped["empty documents"] += 1
    require(documents or not unreadable, "\n".join(unreadable.values()))
    require(
        documents or files.empty or not excluded,
        " ".join([f"{source} has no documents.", *describe_excluded(skipped)]),
    )
    require(
        documents or files.empty,
        f"{source} has no documents: no corpus.jsonl, and no text in {', '.join(KINDS)} files. "
        "For JSON Lines or a table, name the file itself.",
    )
    for problem in unreadable.values():
        logger.warning("%s", problem)
    return documents, files

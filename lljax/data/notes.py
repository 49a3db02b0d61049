"""Text and Markdown files as documents."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from etils import epath

from lljax.data import formats
from lljax.data.corpus import Document, check_length
from lljax.errors import require

NOTES = (".txt", ".text", ".md", ".markdown")
_FRONT_MATTER = re.compile(r"(---|\+\+\+)\n((?:.*\n)*?)\1(\n|$)")
_TITLE = re.compile(r"^title *[:=] *([\"']?)(\w.*?)\1 *$", re.IGNORECASE | re.MULTILINE)
_HEADING = re.compile(r"#+[ \t]+(.+)|(.+)\n===+ *(\n|$)")


def file_id(path: str) -> str:
    """File systems differ in whether they keep a letter and its accent apart."""
    return unicodedata.normalize("NFC", path)


def _files_in(folder: Path, skipped: Counter[str]) -> Iterator[Path]:
    """All but hidden ones, and those of an index that is kept among its documents."""

    def unreadable(_: OSError) -> None:
        skipped["folders that cannot be read"] += 1

    for here, folders, names in os.walk(folder, onerror=unreadable):
        if "index.lock" in names:
            folders.clear()
            continue
        folders[:] = [name for name in folders if name[0] != "."]
        skipped.update("links to folders" for name in folders if Path(here, name).is_symlink())
        yield from (Path(here, name) for name in names if name[0] != ".")


def read_notes(
    source: Path, root: epath.PathLike | None, skipped: Counter[str]
) -> tuple[list[Document], str | None]:
    """A document for each file, whose id is its path within `root`, and a folder's ids' prefix."""
    source = Path(os.path.abspath(source))
    folder = source if source.is_dir() else source.parent
    folder = Path(os.path.abspath(os.path.expanduser(root or folder)))
    require(source.is_relative_to(folder), f"{source} is not within the root, {folder}.")
    prefix = file_id("".join(f"{part}/" for part in source.relative_to(folder).parts))
    documents = []
    for file in sorted(_files_in(source, skipped)) if source.is_dir() else [source]:
        id_ = file_id(file.relative_to(folder).as_posix())
        if formats.suffix(file) not in NOTES:
            skipped["files that are neither text nor Markdown"] += 1
            continue
        lines, length = [], 0
        for line in formats.read_lines(epath.Path(file)):
            lines.append(line.rstrip("\r\n"))
            check_length(id_, length := length + len(line))
        if text := "\n".join(lines).strip():
            title = _title(text) or Path(id_.removesuffix(".gz")).stem
            documents.append(Document(id_, title, text))
        else:
            skipped["empty documents"] += 1
    require(
        documents,
        f"{source} has no documents: no corpus.jsonl, and no text in {', '.join(NOTES)} files. "
        "For JSON Lines or a table, name the file itself.",
    )
    return documents, prefix if source.is_dir() else None


def _title(text: str) -> str:
    """That of the front matter, or else the opening heading."""
    if front := _FRONT_MATTER.match(text):
        if given := _TITLE.search(front[2]):
            return given[2]
        text = text[front.end() :].lstrip()
    heading = _HEADING.match(text)
    return re.sub(r" #+$", "", (heading[1] or heading[2]).strip()).strip() if heading else ""

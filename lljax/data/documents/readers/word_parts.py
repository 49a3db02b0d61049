"""The parts of a Word file, in the usual form of Open XML or in its Strict form.

The two differ in their namespaces, so tags and attributes are matched by their local names. Only
the parts that hold text are opened, so that a dead link to a picture does no harm.
"""

import io
import posixpath
import urllib.parse
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

from lxml import etree

from lljax.data.documents.readers.text import MAX_MARKUP_BYTES, check_bytes, check_count
from lljax.errors import require

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # Word keeps an encrypted document in its older container.
_MAX_NODES = 3_000_000
_MAX_PARAGRAPHS = 200_000

Element: TypeAlias = etree._Element


class Link(NamedTuple):
    kind: str  # Such as "header".
    target: str  # A part's name.


@dataclass
class Totals:
    """Running totals of what has been unpacked from a file and the documents embedded in it."""

    path: Path
    size: int = 0
    nodes: int = 0
    paragraphs: int = 0


class Package:
    """A Word file's ZIP archive, whose parts are read within the limits on size."""

    def __init__(self, data: bytes, totals: Totals):
        require(
            not data.startswith(_COMPOUND_FILE),
            f"{totals.path} is encrypted, or is in Word's older format. "
            "Save it as .docx with no password.",
        )
        self.totals = totals
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        # Names ignore letter case, and some programs write them with Windows's slashes.
        self._parts = {_key(part.filename): part for part in self._zip.infolist()}

    def __contains__(self, name: str) -> bool:
        return _key(name) in self._parts

    def read(self, name: str) -> bytes:
        part = self._parts[_key(name)]
        self.totals.size += part.file_size
        check_bytes(self.totals.path, self.totals.size, MAX_MARKUP_BYTES)
        with self._zip.open(part) as file:
            # Without a size, `read` would unpack everything before it checked the stated size.
            return file.read(part.file_size + 1)

    def tree(self, name: str) -> Element:
        return self.parse(self.read(name))

    def parse(self, data: bytes) -> Element:
        totals = self.totals
        totals.nodes += data.count(b"<") - data.count(b"</") + data.count(b"=")
        check_count(totals.path, totals.nodes, _MAX_NODES, "tags and attributes")
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        root = etree.fromstring(data, parser)
        totals.paragraphs += int(root.xpath("count(//*[local-name() = 'p'])"))
        check_count(totals.path, totals.paragraphs, _MAX_PARAGRAPHS, "paragraphs")
        return root

    def links(self, source: str = "") -> dict[str, Link]:
        """Returns the links from the part `source`, or from the file itself, to existing parts."""
        folder, name = posixpath.split(source)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        if listing not in self:
            return {}
        found = {}
        for link in self.tree(listing):
            target = posixpath.normpath(posixpath.join(folder, link.get("Target", "")))
            if target in self and link.get("TargetMode") != "External":
                found[link.get("Id")] = Link(link.get("Type", "").rpartition("/")[2], target)
        return found


def _key(name: str) -> str:
    return urllib.parse.unquote(name).replace("\\", "/").lstrip("/").lower()


def name_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element, name: str) -> str | None:
    return next((v for key, v in element.items() if key.rpartition("}")[2] == name), None)


def setting(element: Element, *path: str) -> str | None:
    """Returns the value at a path of tags. It is None for a missing tag, and "" for a bare one."""
    for name in path:
        if (element := next(element.iterchildren(f"{{*}}{name}"), None)) is None:
            return None
    return attribute(element, "val") or ""

"""What the user has asked an index to take in, though a listing of a folder would leave it out."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from lljax.data.documents.gitignore import is_ignored
from lljax.data.documents.notes import NoteFiles, file_id
from lljax.errors import require
from lljax.index.database import Held, Tables


@dataclass(frozen=True)
class Choices:
    """They are kept in the database's state, as whole paths.

    Attributes:
        include_ignored: The folders in which the files that git ignores are read too.
        named: The files and folders that were named outright while ignored, or as links.
    """

    include_ignored: list[str] = field(default_factory=list)
    named: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, tables: Tables) -> "Choices":
        return cls(**tables.get("choices") or {})

    def changes_since(self, before: "Choices") -> dict[str, Any]:
        """As `Change.state` takes them."""
        return {} if self == before else {"choices": asdict(self)}

    def includes_ignored(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.include_ignored))

    def with_ignored(self, folder: Path, include: bool | None) -> "Choices":
        """With this choice for a folder and its subfolders. None leaves it as it is."""
        if include is None or (include and self.includes_ignored(folder)):
            return self
        others = [each for each in self.include_ignored if not Path(each).is_relative_to(folder)]
        above = next(filter(folder.is_relative_to, others), None)
        require(
            not above,
            f"{folder} is within {above}, which was indexed with --include-ignored. "
            "Sync that folder with --no-include-ignored.",
        )
        return replace(self, include_ignored=[*others, str(folder)] if include else others)

    def with_named(self, path: Path) -> "Choices":
        """A path that is ignored only later, or becomes a link only later, was not asked for."""
        if str(path) in self.named or not (path.resolve() != path or is_ignored(path)):
            return self
        return replace(self, named=[*self.named, str(path)])

    def after_reading(self, files: NoteFiles | None) -> "Choices":
        if not files:
            return self
        return self.with_ignored(files.source, files.include_ignored or None).with_named(
            files.source
        )

    def split_excluded(
        self, held: Iterable[Held], excluded: Iterable[Path], followed: Iterable[str] = ()
    ) -> tuple[set[str], set[str]]:
        """The ids of the documents whose files a listing left out: those to go, and those to stay.

        Args:
            held: The documents of the folder that was listed.
            excluded: What the listing left out as ignored, or as links.
            followed: The folders that are synced in their own right.
        """
        left_out = {file_id(str(path)) for path in excluded}
        named = {file_id(path) for path in (*self.named, *followed)}
        going, staying = set[str](), set[str]()
        for each in held if left_out else ():
            file = Path(file_id(each.file or ""))
            upwards = [str(path) for path in (file, *file.parents)]
            if cause := next((path for path in upwards if path in left_out), None):
                is_named = not named.isdisjoint(upwards[: upwards.index(cause) + 1])
                is_included = self.includes_ignored(file) and not Path(cause).is_symlink()
                (staying if is_named or is_included else going).add(each.id)
        return going, staying

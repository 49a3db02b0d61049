"""Which files git ignores. Dulwich reads the patterns, the settings and the tracked files.

git itself is not run: it may be missing, and a repository's settings can have it run programs.
"""

import codecs
import contextlib
import functools
import io
import os
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from dulwich.ignore import IgnoreFilter, default_user_ignore_filter_path, read_ignore_patterns

_ANY_NAME = "\1\2"  # Only a pattern that matches every name matches this.


class _Patterns:
    """The lines of one ignore file. Answers are cached, since a watched folder is listed often."""

    def __init__(self, lines: tuple[bytes, ...], ignore_case: bool):
        self._compiled, self._ignore_case = IgnoreFilter(lines, ignore_case).patterns, ignore_case
        self.ignores = functools.cache(self._ignores)

    def without_those_matching(self, name: str) -> "_Patterns":
        kept = (each for each in self._compiled if not each.matches(os.fsencode(name), True))
        return _patterns(tuple(map(bytes, kept)), self._ignore_case)

    def _ignores(self, name: str, is_folder: bool) -> bool | None:
        """The last pattern that matches decides. None if none does."""
        encoded = os.fsencode(name)
        matching = (each for each in reversed(self._compiled) if each.matches(encoded, is_folder))
        return next((each.is_exclude for each in matching), None)


_patterns = functools.lru_cache(256)(_Patterns)


class _Repository:
    """One that Dulwich cannot open has the user's settings, and tracks nothing."""

    def __init__(self, root: Path):
        from dulwich.config import StackedConfig
        from dulwich.repo import Repo

        self._root, self.ignore_case = root, False
        self.exclude_files: list[Path] = []
        config, own = None, []
        # Dulwich meets a damaged or unknown file with errors of every class.
        with contextlib.suppress(Exception), Repo(root) as repo:
            own = [Path(repo.commondir(), "info", "exclude")]
            config = repo.get_config_stack()
        with contextlib.suppress(Exception):
            config = config or StackedConfig.default()
            self.exclude_files = [
                root / os.path.expanduser(default_user_ignore_filter_path(config))
            ]
            self.ignore_case = config.get_boolean(b"core", b"ignorecase", False)
        self.exclude_files += own

    def tracks(self, path: Path) -> bool:
        """Whether it tracks this file, or any file in this folder."""
        return self._spelling(path.relative_to(self._root).as_posix()) in self._tracked

    @functools.cached_property
    def _tracked(self) -> set[str]:
        from dulwich.repo import Repo

        files: set[str] = set()
        with contextlib.suppress(Exception), Repo(self._root) as repo:
            files = {self._spelling(os.fsdecode(name)) for name in repo.open_index()}
        folders = {file.rpartition("/")[0] for file in files}
        return files | folders | {str(up) for each in folders for up in PurePosixPath(each).parents}

    def _spelling(self, name: str) -> str:
        return unicodedata.normalize("NFC", name.casefold() if self.ignore_case else name)


@dataclass(frozen=True)
class IgnoreRules:
    """The rules for the entries of one folder. Reading an ignore file may raise an `OSError`.

    Attributes:
        folder: Its path, with no link in it.
        files: Each ignore file that applies, from the weakest, with the folder's path from there.
        repository: The one that the folder is in. A `.gitignore` also counts outside any.
        is_ignored: Whether the whole folder is, so that only tracked files are taken from it.
    """

    folder: Path
    files: tuple[tuple[str, _Patterns], ...] = ()
    repository: _Repository | None = None
    is_ignored: bool = False

    @classmethod
    def of_named(cls, folder: Path) -> "IgnoreRules":
        """The rules for a folder that the user named, which is read even if git ignores it."""
        folder = folder.resolve()
        rules = cls._between(_repository_root(folder) or folder, folder)
        if not rules.is_ignored:
            return rules
        # `*` or `site/**` would leave out all of it. A pattern such as `secrets.txt` still holds.
        files = ((path, own.without_those_matching(path + _ANY_NAME)) for path, own in rules.files)
        return replace(rules, files=tuple(files), is_ignored=False)

    def of_subfolder(self, name: str) -> "IgnoreRules":
        files = tuple((f"{path}{name}/", patterns) for path, patterns in self.files)
        inner = IgnoreRules(self.folder / name, files, self.repository, self._matches(name, True))
        return inner._with_own_files()

    def ignores(self, name: str, is_folder: bool = False) -> bool:
        """A tracked file is never ignored, and nor is a folder that holds one."""
        return self._matches(name, is_folder) and not (
            self.repository and self.repository.tracks(self.folder / name)
        )

    @classmethod
    def _between(cls, top: Path, folder: Path) -> "IgnoreRules":
        rules = cls(top)._with_own_files()
        return functools.reduce(cls.of_subfolder, folder.relative_to(top).parts, rules)

    def _matches(self, name: str, is_folder: bool) -> bool:
        answers = (own.ignores(path + name, is_folder) for path, own in reversed(self.files))
        return self.is_ignored or next((each for each in answers if each is not None), False)

    def _with_own_files(self) -> "IgnoreRules":
        rules, own = self, self.folder / ".gitignore"
        paths = [] if os.path.islink(own) else [own]  # git does not follow such a link.
        if os.path.exists(self.folder / ".git"):  # The rules of an outer repository end here.
            rules = IgnoreRules(self.folder, (), repository := _Repository(self.folder))
            paths = repository.exclude_files + paths
        ignore_case = bool(rules.repository and rules.repository.ignore_case)
        files = (
            ("", _patterns(_lines(each), ignore_case)) for each in filter(os.path.isfile, paths)
        )
        return replace(rules, files=(*rules.files, *files))


def is_ignored(path: Path) -> bool:
    """Whether listing a folder above this file or folder would leave it out as ignored."""
    folder = path.parent.resolve()
    try:
        rules = IgnoreRules._between(_repository_root(folder) or Path(folder.anchor), folder)
    except OSError:
        return False
    return rules.ignores(path.name, path.is_dir())


def _repository_root(folder: Path) -> Path | None:
    return next((up for up in (folder, *folder.parents) if os.path.exists(up / ".git")), None)


def _lines(file: Path) -> tuple[bytes, ...]:
    return tuple(read_ignore_patterns(io.BytesIO(file.read_bytes().removeprefix(codecs.BOM_UTF8))))

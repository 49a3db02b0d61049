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
    """One ignore file's patterns. Results are cached, since a watched folder is listed often."""

    def __init__(self, lines: tuple[bytes, ...], ignore_case: bool):
        self._compiled = IgnoreFilter(lines, ignore_case).patterns
        self._ignore_case = ignore_case
        self.ignores = functools.cache(self._ignores)

    def without_those_matching(self, name: str) -> "_Patterns":
        kept = (each for each in self._compiled if not each.matches(os.fsencode(name), True))
        return _patterns(tuple(map(bytes, kept)), self._ignore_case)

    def _ignores(self, name: str, is_folder: bool) -> bool | None:
        """Returns the verdict of the last pattern that matches, or None if none matches."""
        encoded = os.fsencode(name)
        matching = (each for each in reversed(self._compiled) if each.matches(encoded, is_folder))
        return next((each.is_exclude for each in matching), None)


_patterns = functools.lru_cache(256)(_Patterns)


class _Repository:
    """A git repository. If Dulwich cannot open it, it has the user's settings and no files."""

    def __init__(self, root: Path):
        from dulwich.config import StackedConfig
        from dulwich.repo import Repo

        self._root = root
        self.ignore_case = False
        self.exclude_files: list[Path] = []
        config = None
        own_excludes = []
        # Dulwich may raise an error of any class for a damaged or unknown file.
        with contextlib.suppress(Exception), Repo(root) as repo:
            own_excludes = [Path(repo.commondir(), "info", "exclude")]
            config = repo.get_config_stack()
        with contextlib.suppress(Exception):
            config = config or StackedConfig.default()
            self.exclude_files = [
                root / os.path.expanduser(default_user_ignore_filter_path(config))
            ]
            self.ignore_case = config.get_boolean(b"core", b"ignorecase", False)
        self.exclude_files += own_excludes

    def tracks(self, path: Path) -> bool:
        """Returns whether git tracks this file, or any file in this folder."""
        return self._normalized(path.relative_to(self._root).as_posix()) in self._tracked

    @functools.cached_property
    def _tracked(self) -> set[str]:
        from dulwich.repo import Repo

        files: set[str] = set()
        with contextlib.suppress(Exception), Repo(self._root) as repo:
            files = {self._normalized(os.fsdecode(name)) for name in repo.open_index()}
        folders = {file.rpartition("/")[0] for file in files}
        ancestors = {str(parent) for folder in folders for parent in PurePosixPath(folder).parents}
        return files | folders | ancestors

    def _normalized(self, name: str) -> str:
        return unicodedata.normalize("NFC", name.casefold() if self.ignore_case else name)


@dataclass(frozen=True)
class IgnoreRules:
    """The rules for the entries of one folder. Reading an ignore file may raise an `OSError`.

    Attributes:
        folder: The folder's resolved path.
        files: The ignore files that apply, the weakest first. Each is a pair of the folder's path
            relative to that file, and the file's patterns.
        repository: The repository that holds the folder, if any. A `.gitignore` also counts outside
            a repository.
        is_ignored: Whether the whole folder is ignored, so that only its tracked files are taken.
    """

    folder: Path
    files: tuple[tuple[str, _Patterns], ...] = ()
    repository: _Repository | None = None
    is_ignored: bool = False

    @classmethod
    def of_named(cls, folder: Path) -> "IgnoreRules":
        """Returns the rules for a folder that the user named, which is read even if ignored."""
        folder = folder.resolve()
        rules = cls._walk_down(_repository_root(folder) or folder, folder)
        if not rules.is_ignored:
            return rules
        # Drop patterns such as `*` or `site/**`, which would leave out everything in the folder.
        # A pattern such as `secrets.txt` still applies.
        files = ((path, own.without_those_matching(path + _ANY_NAME)) for path, own in rules.files)
        return replace(rules, files=tuple(files), is_ignored=False)

    def of_subfolder(self, name: str) -> "IgnoreRules":
        """Returns the rules for the subfolder `name`, including its own ignore files."""
        files = tuple((f"{path}{name}/", patterns) for path, patterns in self.files)
        inner = IgnoreRules(self.folder / name, files, self.repository, self._matches(name, True))
        return inner._with_own_files()

    def ignores(self, name: str, is_folder: bool = False) -> bool:
        """Returns whether git ignores an entry. A tracked file, or its folder, is never ignored."""
        if not self._matches(name, is_folder):
            return False
        return not (self.repository and self.repository.tracks(self.folder / name))

    @classmethod
    def _walk_down(cls, top: Path, folder: Path) -> "IgnoreRules":
        """Returns the rules for `folder`, from the ignore files between `top` and it."""
        rules = cls(top)._with_own_files()
        for name in folder.relative_to(top).parts:
            rules = rules.of_subfolder(name)
        return rules

    def _matches(self, name: str, is_folder: bool) -> bool:
        """Returns whether the patterns ignore an entry. The nearest file that matches decides."""
        if self.is_ignored:
            return True
        for path, patterns in reversed(self.files):
            verdict = patterns.ignores(path + name, is_folder)
            if verdict is not None:
                return verdict
        return False

    def _with_own_files(self) -> "IgnoreRules":
        """Adds the ignore files that this folder itself holds."""
        rules = self
        gitignore = self.folder / ".gitignore"
        paths = [] if os.path.islink(gitignore) else [gitignore]  # git does not follow such a link.
        if os.path.exists(self.folder / ".git"):  # The rules of an outer repository end here.
            repository = _Repository(self.folder)
            rules = IgnoreRules(self.folder, (), repository)
            paths = repository.exclude_files + paths
        ignore_case = bool(rules.repository and rules.repository.ignore_case)
        files = [
            ("", _patterns(_read_patterns(path), ignore_case))
            for path in paths
            if os.path.isfile(path)
        ]
        return replace(rules, files=(*rules.files, *files))


def is_ignored(path: Path) -> bool:
    """Returns whether this file or folder would be left out when a folder above it is listed."""
    folder = path.parent.resolve()
    try:
        rules = IgnoreRules._walk_down(_repository_root(folder) or Path(folder.anchor), folder)
    except OSError:
        return False
    return rules.ignores(path.name, path.is_dir())


def _repository_root(folder: Path) -> Path | None:
    return next((up for up in (folder, *folder.parents) if os.path.exists(up / ".git")), None)


def _read_patterns(file: Path) -> tuple[bytes, ...]:
    content = file.read_bytes().removeprefix(codecs.BOM_UTF8)
    return tuple(read_ignore_patterns(io.BytesIO(content)))

"""The built-in corpus: the documentation of installed libraries' public functions."""

import importlib
import inspect
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lljax.data.corpora.docstrings import split_summary
from lljax.data.corpus import SPLITS, Corpora, Corpus, Document, Query
from lljax.data.sampling import check_size, shuffled
from lljax.errors import UserError

# Modules that mirror others (jax.numpy, jax.scipy, numpy.ma, scipy.fftpack) are left out, since
# no query could tell a function from its mirror.
_SUBMODULES = {
    "numpy": "fft linalg random strings",
    "scipy": (
        "cluster.hierarchy cluster.vq integrate interpolate linalg ndimage optimize signal "
        "sparse sparse.csgraph sparse.linalg spatial spatial.distance special stats"
    ),
    "jax": "debug image lax lax.linalg nn nn.initializers ops random tree tree_util",
    "optax": "contrib losses projections schedules tree_utils",
}
_FIRST_SHARES = (0.3, 0.2)  # The shares of train and dev queries. The rest are test queries.
_LATER_SHARES = (0.1, 0.2)
_MIN_SUMMARY_WORDS = 2
_MIN_TEXT_WORDS = 15
_STUB_SUMMARY = re.compile(r"\bdeprecated\b|\balias\b", re.IGNORECASE)
_DEPRECATION = re.compile(
    r"^\.\. (deprecated|legacy)::|^ ?(this function is )?deprecated\b", re.I | re.M
)


@dataclass(frozen=True)
class ApiDocs:
    """A benchmark with one corpus for each library, whose documents are its public functions.

    The first sentence of a function's docstring is the document's only query, and is removed from
    the document's text.

    Attributes:
        libraries: The importable names of the libraries, in their order of arrival. The main
            submodules of the four defaults are read too. For any other name, only that module's own
            functions are read.
        sizes: The number of documents to sample, as one number for all libraries or one for each.
            None takes all the documents.
        seed: The seed that decides the sample, its order, and the split of each query.

    Example:
        >>> from lljax.data import ApiDocs
        >>> len(ApiDocs(["numpy.linalg"], sizes=5).load().corpora[0].documents)
        5
    """

    libraries: Sequence[str] = ("numpy", "scipy", "jax", "optax")
    sizes: int | Sequence[int | None] | None = None
    seed: int = 0

    def load(self) -> Corpora:
        corpora: list[Corpus] = []
        earlier_summaries: set[str] = set()
        for size, library in zip(self._checked_sizes(), self.libraries, strict=True):
            entries = _read_library(library, earlier_summaries)
            earlier_summaries.update(_normalize(summary) for summary, _ in entries.values())
            if not entries:
                raise UserError(
                    f"{library} has no documented functions to index. Name another library in "
                    "ApiDocs.libraries, or run Python without -OO, which strips docstrings."
                )
            if size and size > len(entries):
                raise UserError(
                    f"ApiDocs.sizes asks for {size:,} documents of {library}, but the installed "
                    f"version has {len(entries):,}. Ask for fewer, or for None to take all."
                )
            names = shuffled(entries, self.seed, "documents")[:size]
            first_docid = corpora[-1].docids.stop if corpora else 0
            split_of = _assign_splits(names, _LATER_SHARES if corpora else _FIRST_SHARES, self.seed)
            queries: dict[str, list[Query]] = {split: [] for split in SPLITS}
            documents = []
            for docid, name in enumerate(names, first_docid):
                summary, text = entries[name]
                queries[split_of[name]].append(Query(summary, (docid,)))
                documents.append(Document(name, name, text))
            corpora.append(Corpus(library, first_docid, documents, queries))
        return Corpora(corpora)

    def _checked_sizes(self) -> Sequence[int | None]:
        libraries = self.libraries
        if (
            not isinstance(libraries, list | tuple)
            or not libraries
            or not all(isinstance(name, str) and name[:1].isidentifier() for name in libraries)
            or len(set(libraries)) < len(libraries)
        ):
            raise UserError(
                f"ApiDocs.libraries is {libraries!r}. "
                "Set it to a list of different names, such as ['numpy', 'scipy']."
            )
        sizes: Any = self.sizes
        if not isinstance(sizes, list | tuple):
            sizes = [sizes] * len(libraries)
        if len(sizes) != len(libraries):
            raise UserError(
                f"ApiDocs.sizes has {len(sizes)} sizes for {len(libraries)} libraries. "
                "Give one for each, or a single number."
            )
        for library, size in zip(libraries, sizes, strict=True):
            if size is not None:
                check_size(f"ApiDocs.sizes for {library}", size)
        return sizes


def _assign_splits(names: Sequence[str], shares: tuple[float, float], seed: int) -> dict[str, str]:
    train, dev = (round(share * len(names)) for share in shares)
    splits = ["train"] * train + ["dev"] * dev + ["test"] * (len(names) - train - dev)
    return dict(zip(shuffled(names, seed, "splits"), splits, strict=True))


def _read_library(library: str, earlier_summaries: set[str]) -> dict[str, tuple[str, str]]:
    """Returns the summary and text of each function whose summary is unique, by its name."""
    aliases: dict[str, dict[str, Any]] = {}  # Functions by name, under the docstring they share.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, function in _public_functions(library):
            docstring = inspect.getdoc(function) or ""
            if not hasattr(function, "__deprecated__") and not _DEPRECATION.search(docstring):
                aliases.setdefault(docstring, {})[name] = function
    entries = {_main_name(functions): split_summary(doc) for doc, functions in aliases.items()}
    uses = Counter(_normalize(summary) for summary, _ in entries.values())
    return {
        name: (summary, text)
        for name, (summary, text) in entries.items()
        if uses[_normalize(summary)] == 1
        and _normalize(summary) not in earlier_summaries
        and len(summary.split()) >= _MIN_SUMMARY_WORDS
        and len(text.split()) >= _MIN_TEXT_WORDS
        and not _STUB_SUMMARY.search(summary)
    }


def _main_name(aliases: Mapping[str, Any]) -> str:
    """Chooses the shortest alias, preferring those that end in the function's own name."""
    own = [name for name, f in aliases.items() if name.endswith(f".{getattr(f, '__name__', '')}")]
    return min(own or aliases, key=lambda name: (len(name), name))


def _public_functions(library: str) -> Iterator[tuple[str, Any]]:
    """Yields the qualified name and the value of each public function of a library."""
    submodules = _SUBMODULES.get(library, "").split()
    for module_name in [library, *(f"{library}.{name}" for name in submodules)]:
        try:
            module = importlib.import_module(module_name)
        except ImportError as error:
            raise UserError(
                f"Cannot import {module_name} ({error}). "
                "Install it, or remove it from ApiDocs.libraries."
            ) from None
        for name in getattr(module, "__all__", None) or dir(module):
            value = None if name.startswith("_") else getattr(module, name, None)
            wrapped = getattr(value, "__wrapped__", None)  # `jax.jit` wraps functions, for one.
            if isinstance(value, np.ufunc) or any(map(inspect.isroutine, (value, wrapped))):
                yield f"{module_name}.{name}", value


def _normalize(summary: str) -> str:
    return " ".join(re.findall(r"\w+", summary.casefold()))

"""When a rare word, or a file's name, decides a search."""

import pytest

from lljax import Index
from lljax.index import sync

MANUAL = {
    "cache": "# The cache\nRun `bramble cache clean` to clear the cache of downloaded packages.",
    "platforms": "# Platforms\nThere are builds for x86_64 and arm64, on a Mac, FreeBSD and WSL2.",
    "install": "# Installing\nDownload the installer and run it, or use your package manager.",
    "login": "# Signing in\nIf you forget your password, choose Reset, and we send you a link.",
    "upload": "# Uploading files\nUpload a file with `bramble push`. It may fail on a bad network.",
    "errors": "# Error messages\nIf you get an error, its message says what the error code means.",
    "tables": "# Tables\nERR_4021: quota used up. 0x80070005: access denied. E5512: clock skew.",
    "settings": "# Settings\nSet any setting with `bramble set`. Each has a default value.",
    "news": "# News\nWe added retry_backoff_ms and an iPhone icon. Thanks to Przemyslaw.",
    "pump-a": "# Pump XR-4410-A\nFor ponds.\n## Filter\nReplace the filter every month.",
    "pump-b": "# Pump XR-4410-B\nFor wells.\n## Filter\nTurn the cap to replace the filter.",
    "Wisteria": "# Pruning notes\nCut the shoots back in August.\n## Feeding\nGive it potash.",
    "roses": "# Pruning roses\nPrune in late winter. Feed them in spring.",
    "shopping": "# Saturday\nBuy compost, twine, and a label for the wisteria.",
}
MENTIONED = {
    "how do I clear the cache on my arm64 mac": "cache",
    "clear cache arm64": "cache",
    "what does clearing the arm64 cache mean": "cache",
    "how do I clear the cache after ERR_4021": "cache",
    "I got E5512 yesterday. How do I reset my password?": "login",
    "reset my password from my iPhone": "login",
    "upload a file in WSL2": "upload",
    "Przemyslaw forgot his password": "login",
    "how do I install on x86_64": "install",
    "buy a label for the wisteria": "shopping",
}
ASKED_FOR = {
    "ERR_4021": "tables",
    "what does error code err_4021 mean?": "tables",
    "I get the error message 0x80070005, what does it say?": "tables",
    "uploading a file fails with E5512": "tables",
    "ERR_4021是什么意思": "tables",
    "how do I set retry_backoff_ms": "news",
    "what is the default value of retry_backoff_ms": "news",
    "replace the filter on XR-4410-B": "pump-b",
    "who is Przemyslaw": "news",
}
NAMED = dict.fromkeys(
    ["wisteria", "Wisteria.md", "when to prune wisteria", "feeding wisteria"], "Wisteria"
)


def write(folder, pages):
    for name, text in pages.items():
        (file := folder / f"{name}.md").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8")
    return folder


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    return Index.build(
        write(tmp_path_factory.mktemp("pages"), MANUAL), tmp_path_factory.mktemp("i")
    )


def firsts(index, queries):
    found = index.search_many([*queries], 1)
    return {q: hits[0].id.removesuffix(".md") for q, hits in zip(queries, found, strict=True)}


@pytest.mark.slow
def test_a_rare_word_does_not_outvote_the_question(manual):
    assert firsts(manual, MENTIONED) == MENTIONED


@pytest.mark.slow
def test_a_rare_word_that_is_asked_for_decides(manual):
    assert firsts(manual, ASKED_FOR) == ASKED_FOR


@pytest.mark.slow
def test_a_file_is_found_by_its_name(manual):
    assert firsts(manual, NAMED) == NAMED


def test_a_name_follows_its_file_and_a_tables_id_is_not_one(tmp_path, tiny_encoder):
    def found(query):
        return [hit.id for hit in index.search(query, ranking="bm25")]

    pages = {"old/tax-return_2023": "# To do\nSend it.", "quince/README": "# Jam\nBoil it."}
    notes = write(tmp_path / "notes", pages)
    sync(notes, tmp_path / "index", model=tiny_encoder)
    (index := Index(tmp_path / "index")).add([{"id": "medlar.md", "text": "A fruit."}])
    assert found("tax return") == found("2023") == ["old/tax-return_2023.md"]
    assert found("quince") == ["quince/README.md"]
    assert found("medlar") == found("md") == found("old") == []
    (notes / "old/tax-return_2023.md").rename(notes / "Invoices.md")
    index.sync(notes)
    assert (found("invoice"), found("tax")) == (["Invoices.md"], [])

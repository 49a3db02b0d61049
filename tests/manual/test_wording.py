"""What the manual's sentences may say, and that the commands which they mention exist."""

import re
import shlex

import pytest

from lljax import cli, compile, train

from . import pages, unrun


def prose(text):
    """Each line's number and its words, without code."""
    for token in pages.tokens(text):
        if token.type == "inline":
            words = (child.content for child in token.children if child.type != "code_inline")
            yield token.map[0] + 1, " ".join(words)


@pytest.mark.parametrize("page", sorted(pages.ALL))
def test_no_page_says_target(page):
    lines = prose(pages.ALL[page].read_text("utf-8"))
    assert not [number for number, words in lines if re.search(r"(?i)\btarget", words)]


@pytest.mark.parametrize("page", pages.WRITTEN)
def test_a_command_in_a_sentence_has_real_names_and_flags(page, capsys):
    for mention in pages.mentions(pages.ALL[page].read_text("utf-8")):
        words = shlex.split(mention)
        match words:
            case ["make", *_]:
                unrun.recipe(words)
                continue
            case ["python", "-m", "lljax.train" | "lljax.compile" as module, *_]:
                main, names = (train if module == "lljax.train" else compile).main, []
            case ["lljax", "index" | "classifier" | "analyze", *_]:
                main, names = cli.main, words[1:3]
            case ["lljax", *_]:
                main, names = cli.main, words[1:2]
            case _:
                paths = [word for word in words if re.match(r"[a-z_]+/", word)]
                assert all((pages.ROOT / path).exists() for path in paths), mention
                continue
        with pytest.raises(SystemExit) as end:
            main([*names, "--help"])
        usage, flags = capsys.readouterr().out, re.findall(r"--(?!gin\.)[\w-]+", mention)
        assert end.value.code == 0 and {*flags} <= {*re.findall(r"--[\w-]+", usage)}, mention

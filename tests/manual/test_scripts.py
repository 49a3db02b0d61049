"""The scripts that no test runs whole, such as our side of a benchmark, import names that exist."""

import ast

import pytest

from .pages import ROOT

SCRIPTS = sorted([*ROOT.glob("benchmarks/*.py"), *ROOT.glob("docs/plots/*.py")])


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_what_it_imports_from_lljax_exists(script):
    for node in ast.walk(ast.parse(script.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "lljax":
            exec(ast.unparse(node), {})

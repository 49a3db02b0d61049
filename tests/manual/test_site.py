"""`make docs` refuses a broken manual, and builds a site that fetches nothing from elsewhere."""

import re
import shutil
import subprocess
import sys

import pytest

from .pages import ROOT

README = """# Title

## Manual

### Group

| Page | About |
|---|---|
| [Page](docs/page.md) | [A part](docs/page.md#dsi-on-a-tpu) |
"""
PAGE = "# DSI++ on a TPU\n\n[Back](../README.md#manual)\n\n```sh\nls\n```\n"


def build(folder, **pages):
    (folder / "docs").mkdir()
    for path in ("mkdocs.yml", "docs/site_hooks.py", "docs/site.css"):
        shutil.copy(ROOT / path, folder / path)
    texts = {"README.md": README} | {f"docs/{name}.md": text for name, text in pages.items()}
    for path, text in texts.items():
        (folder / path).write_text(text, "utf-8")
    command = [sys.executable, "-m", "mkdocs", "build"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_site_needs_no_other_host(tmp_path):
    done = build(tmp_path, page=PAGE)
    assert done.returncode == 0, done.stderr
    for name in ("index.html", "search.html", "docs/page.html"):
        html = (tmp_path / "site" / name).read_text("utf-8")
        fetched = re.findall(r'<(?:script|link|img)\b[^>]*(?:src|href)="([^"]*)"', html)
        assert fetched and not [url for url in fetched if "//" in url]


@pytest.mark.parametrize(
    ("pages", "named"),
    [
        ({"page": PAGE + "[Gone](gone.md)"}, "gone.md"),
        ({"page": PAGE + "[Gone](../README.md#gone)"}, "#gone"),
        ({"page": PAGE + "[Gone](#gone)"}, "#gone"),
        ({"page": PAGE + "![Gone](plots/gone.png)"}, "gone.png"),
        ({"page": PAGE, "unlisted": "# Unlisted"}, "unlisted.md"),
    ],
)
def test_a_broken_link_or_an_unlisted_page_fails_the_build(tmp_path, pages, named):
    done = build(tmp_path, **pages)
    assert done.returncode and named in done.stderr and "with 1 warnings in strict" in done.stdout

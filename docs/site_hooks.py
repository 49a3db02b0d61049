"""MkDocs hooks. The site has the repository's layout, so one relative link serves in both."""

import re
from pathlib import Path

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PAGES = ("*.md", "docs/*.md")
ASSETS = ("docs/site.css", "docs/plots/*.png", "docs/plots/*.svg")
LINKED = ("LICENSE", "CITATION.cff", "gin_configs/**/*.gin")


def on_config(config):
    """The navigation is the README's Manual: a group for each heading, and a page for each row."""
    manual = (ROOT / "README.md").read_text("utf-8").split("\n## Manual\n")[1].split("\n## ")[0]
    config.nav = [{"Start": "README.md"}]
    for group in manual.split("\n### ")[1:]:
        rows = re.findall(r"^\| \[(.+?)\]\((.+?)\)", group, re.MULTILINE)
        config.nav.append({group.splitlines()[0]: [{title: path} for title, path in rows]})


def on_files(files, config):
    of_the_theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = sorted(path for pattern in PAGES + ASSETS + LINKED for path in ROOT.glob(pattern))
    places = str(ROOT), config.site_dir, config.use_directory_urls
    return Files(of_the_theme + [File(str(path.relative_to(ROOT)), *places) for path in paths])

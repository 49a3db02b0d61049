# `make docs` builds the manual into site/. docs/site_hooks.py takes its navigation from the README.
site_name: lljax
strict: true
use_directory_urls: false  # So that site/index.html opens with no server.
hooks: [docs/site_hooks.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # It would come from a CDN.
  navigation_depth: 3
extra_css: [docs/site.css]

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc:
      permalink: true
      # GitHub's anchors, so that a link that passes here works in the repository too.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

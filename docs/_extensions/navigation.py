"""Build the site's navigation from the index page, which thus stays plain Markdown."""

import re

from sphinx.application import Sphinx


def append_toctrees(app: Sphinx, docname: str, source: list[str]) -> None:
    """Add a hidden toctree for each section of the index, with the pages that start table rows."""
    if docname != app.config.root_doc:
        return
    for section in source[0].split("\n## ")[1:]:
        caption = section.splitlines()[0]
        links = re.findall(r"^\| \[(.+?)\]\((.+?)\.md\)", section, re.MULTILINE)
        entries = "\n".join(f"{title} <{path}>" for title, path in links)
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"


def setup(app: Sphinx) -> None:
    app.connect("source-read", append_toctrees)

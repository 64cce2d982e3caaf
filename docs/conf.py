"""Sphinx's settings for the manual: `sphinx-build docs site`.

The pages are plain Markdown that also reads well on a Git host, so the navigation is here and not in them.
"""

import re

from sphinx.application import Sphinx

import unspur

NAVIGATION = {
    "Start": ["Install and first example <self>", "Tutorial <tutorial>"],
    "Guides": [
        "choosing",
        "tables",
        "images-and-text",
        "own-loop",
        "unknown-nuisance",
        "audit",
        "study",
        "sets",
        "scale",
        "deploy",
        "monitoring",
    ],
    "Reference": ["api", "command-line", "input", "image-files"],
    "Background": ["method", "limits", "results", "papers", "contributing"],
}

project = html_title = "unspur"
release = unspur.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 4
default_role = "literal"  # docstrings mark code with single backticks
smartquotes_action = "D"  # dashes only, since quotes in a docstring are Python's

autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types, without private names
add_module_names = False
napoleon_custom_sections = [("Attributes", "params_style")]  # so that one line may describe several
strip_signature_backslash = True  # keeps the underscore that ends a fitted attribute's name
napoleon_use_param = napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = html_css_files = ["site.css"]
html_copy_source = html_show_copyright = html_show_sphinx = False


def add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    if page == "index":
        for caption, pages in NAVIGATION.items():
            source[0] += "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```\n"])


def name_repository_files(app: Sphinx, page: str, source: list[str]) -> None:
    """The site holds only this folder, so a link to another file of the repository becomes its path."""
    source[0] = re.sub(r"\[([^]]+)]\(\.\./([^)#]+)[^)]*\)", r"\1 (`\2`)", source[0])


def skip_foreign_members(app: Sphinx, owner: str, name: str, member: object, *_: object) -> bool | None:
    """Leaves out what a class inherits from scikit-learn or Python. None lets autodoc decide."""
    defined_in = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return None if defined_in.startswith("unspur") else True


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
    app.connect("source-read", name_repository_files)
    app.connect("autodoc-skip-member", skip_foreign_members)

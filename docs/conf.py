"""Sphinx configuration. The source directory is the repository, so relative links work in both."""

import sys
from importlib.metadata import version as get_version
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "_extensions"))

project = "fastebm-neuro"
release = get_version(project)
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "api_reference",
    "navigation",
    "tutorials",
]

root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "bids_app/README.md", "docs/**"]
exclude_patterns = [".*", "build", "demo"]
myst_enable_extensions = ["html_image"]
myst_heading_anchors = 3
smartquotes = False  # it would turn the -- of an option into a dash
highlight_language = "text"

nitpicky = True
# The build is offline, so other libraries' types have no inventory to link to.
nitpick_ignore_regex = [
    ("py:class", r"(collections|matplotlib|nibabel|nilearn|numpy|pandas|pathlib|sklearn)\..*"),
    ("py:class", "DataFrame|Series|Figure|FuncAnimation|Path|ndarray|SurfaceImage"),
]
default_role = "literal"
add_module_names = False
autodoc_member_order = "groupwise"
autodoc_preserve_defaults = True
autodoc_typehints = "none"
autosummary_generate = False
napoleon_google_docstring = False
# These keep entries such as "person, time" together, in parameters and attributes alike.
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_attr_annotations = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = project
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_extra_path = ["_root"]
html_copy_source = False
html_show_copyright = False
html_use_index = False
html_domain_indices = False

"""Sphinx's settings. The source folder is the repository, so links work there and in the site."""

import sys
import tomllib
from pathlib import Path

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS / "site"))

project = "formulae"
release = tomllib.loads((DOCS.parent / "pyproject.toml").read_text("utf-8"))["project"]["version"]

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "reference"]
root_doc = "docs/index"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "datasets/README.md",
    "docs/*.md",
    "docs/reference/*.rst",
    "notebooks/*.ipynb",
]
exclude_patterns = [".*", "build"]

myst_heading_anchors = 4
nb_execution_mode = "off"
smartquotes = False  # they would curl the quotes of arguments
default_role = "literal"
add_module_names = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_param = False
napoleon_use_rtype = False

html_theme = "furo"
html_title = f"formulae {release}"
html_show_copyright = False
html_copy_source = False
html_static_path = ["site/style.css"]
html_css_files = ["style.css"]
html_extra_path = ["site/index.html"]

NOTEBOOKS = sorted(DOCS.parent.glob("notebooks/*.ipynb"), key=lambda x: int(x.name.split("-")[0]))
CONTENTS = {
    "Basics": ["Installing and a first fit </README>", "formulas", "data", "backends"],
    "Notebooks": [f"/notebooks/{path.stem}" for path in NOTEBOOKS],
    "Models": [
        *("linear", "glm", "responses", "panels", "instruments", "mixed", "mixed-glm"),
        *("correlated", "survival", "nonlinear", "robust", "shrinkage", "gam", "local"),
        *("multivariate", "learners", "clustering"),
    ],
    "Working with a fit": [
        *("checking", "choosing", "validation", "means", "effects", "publishing", "saving"),
        "large-data",
    ],
    "Coming from elsewhere": ["coming-from", "statsmodels"],
    "Evidence": ["accuracy", "calibration", "performance"],
    "Reference": [
        "API reference <reference/index>",
        "/datasets/README",
        "architecture",
        "/CHANGELOG",
    ],
}


def add_contents(app, page, source):
    """Give the first page the sidebar's contents, which would show as code in the repository."""
    if page == root_doc:
        for caption, pages in CONTENTS.items():
            lines = ["```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```"]
            source[0] += "\n" + "\n".join(lines)


def setup(app):
    app.connect("source-read", add_contents)

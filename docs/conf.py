"""The manual as a site: sphinx-build -W docs build/site"""

import re
import sys
from pathlib import Path

import roadcast

sys.path.insert(0, str(Path(__file__).parent))

project, release, copyright = "roadcast", roadcast.__version__, "the roadcast authors"
extensions = ["myst_parser", "sphinx.ext.autodoc", "command_reference"]
html_theme = "furo"
myst_heading_anchors = 3
smartquotes = False  # It would turn the two hyphens of an option into a dash.
default_role = "code"  # Docstrings quote code as Markdown does.
autodoc_member_order = "bysource"
autodoc_typehints = "none"


def _options_as_list(app, what, name, member, options, lines):
    """Docstrings indent each option under "Options, ...:", which reads well in `help()` but is no list to Sphinx."""
    lines[:] = [part for line in lines for part in re.sub(r"^  (\w+): ", r"\n- `\1`: ", line).split("\n")]


def setup(app):
    app.connect("autodoc-process-docstring", _options_as_list)

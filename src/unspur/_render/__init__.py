"""The audit's summary, for a terminal, a browser and a notebook."""

from .page import as_html, as_notebook
from .text import as_text

__all__ = ["as_html", "as_notebook", "as_text"]

"""Runs and readings as one offline HTML page, or as Plotly figures. Nothing here needs torch."""

import lazy_loader

# The names in __init__.pyi load on first use, so that a forecast does not wait for them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

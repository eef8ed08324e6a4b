"""The book build: executing notebooks, drawing their charts, and publishing. Internal."""

import lazy_loader

# Lazily, so that a notebook that imports `charts` does not import papermill.
__getattr__, _, _ = lazy_loader.attach(__name__, submod_attrs={"_reproduce": ["reproduce"]})

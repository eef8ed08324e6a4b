"""Classical multiple instance learning, with reproductions of AKT-MIL and PMIL-CPB."""

from importlib.metadata import version
from pkgutil import iter_modules

import lazy_loader

# The names are listed in __init__.pyi. Each is imported on first use, so that --help is quick.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
_modules = {module.name for module in iter_modules(__path__)}
__all__ = [name for name in _names if name not in _modules]
__version__ = version("akt-pmil")

"""Imports of the packages that only an extra installs."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import ``module``, or name in one line the extra that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed: run `pip install '.[{extra}]'` in a clone of akt-pmil",
            name=error.name,
        ) from None

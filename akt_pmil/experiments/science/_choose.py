"""Looking up what a notebook parameter names."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


def choose(options: Mapping[str, T], name: str, what: str) -> T:
    if name not in options:
        raise ValueError(f"unknown {what} {name!r}: choose from {', '.join(options)}")
    return options[name]

"""When two tags are the same."""

import re
import unicodedata


def tag_key(tag: str) -> str:
    """Return what a tag is compared by: ``New York``, ``#newyork`` and ``NEW_YORK`` agree."""
    return re.sub(r"[\s\0_#'’‐–—-]|\.(?!\d)", "", unicodedata.normalize("NFKC", tag).casefold())

"""Matching a query with untidy tags."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from akt_pmil.bags import Array
from akt_pmil.features._vectors import words_of
from akt_pmil.io._tags import split_tags
from akt_pmil.retrieval import tag_rank_score
from akt_pmil.retrieval._tag_key import tag_key


@dataclass(frozen=True)
class Match:
    """How each photo's tags relate to a query.

    ``rank_score`` is Eq. 7 of PMIL-CPB. ``context`` holds the other tags, less any that share a
    word with the query: those would hand the learner its own target. ``relatives`` lists them.
    """

    tagged: Array
    rank_score: Array
    context: list[list[str]]
    relatives: list[str]


def match_query(query: str, tags: Sequence[list[str]]) -> Match:
    """Find the photos that carry the query, or any of its comma-separated spellings."""
    spellings = split_tags([query])
    if not spellings:
        raise ValueError("the query is empty")
    keys = {tag_key(spelling) for spelling in spellings}
    words = {word for spelling in spellings for word in words_of(spelling)}
    if max(map(len, tags)) == 1:
        # No photo has a list, so spaces may be what separates the tags.
        tags = [_split_at_spaces(own[0], keys) if own else own for own in tags]
    rank_score = np.max([tag_rank_score(tags, spelling) for spelling in spellings], axis=0)
    counts = Counter(tag.lower() for own in tags for tag in own if tag_key(tag) not in keys)
    common = [tag for tag, _ in counts.most_common()]
    relatives = [tag for tag in common if words.intersection(words_of(tag))]
    tagged = np.isfinite(rank_score)
    if not tagged.any():
        near = [*dict.fromkeys(get_close_matches(query.lower().strip(), common) + relatives)]
        hint = f"did you mean {listing(near)}?" if near else f"common tags are {listing(common)}"
        raise ValueError(f"no photo is tagged {query!r}; {hint}")
    others = set(common) - set(relatives)
    context = [[tag for tag in own if tag.lower() in others] for own in tags]
    return Match(tagged, rank_score, context, relatives)


def listing(tags: Sequence[str]) -> str:
    return ", ".join(map(repr, tags[:5]))


def _split_at_spaces(text: str, keys: set[str]) -> list[str]:
    """Split text into words, keeping together the first run of them that spells the query."""
    words, longest = text.split(), max(map(len, keys))
    for start in range(len(words)):
        for stop in range(start + 1, min(start + longest, len(words)) + 1):
            if tag_key(phrase := " ".join(words[start:stop])) in keys:
                return [*words[:start], phrase, *words[stop:]]
    return words

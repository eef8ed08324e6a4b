"""Tags as a sparse matrix, with a row for each photo and a column for each tag."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from akt_pmil.retrieval._tag_key import tag_key

MIN_PHOTOS = 5  # that must have a tag, and that must lack it, for it to be learnt


def tag_matrix(tags: Sequence[Sequence[str]]) -> tuple[sparse.csr_array, list[str]]:
    """Return which photos have each tag, and each tag's commonest spelling, in order of key."""
    spellings: dict[str, str] = {}
    for tag, _ in Counter(tag for own in tags for tag in own).most_common():
        spellings.setdefault(tag_key(tag), tag)
    columns = {key: column for column, key in enumerate(sorted(spellings.keys() - {""}))}
    rows = [sorted({columns[key] for key in map(tag_key, own) if key}) for own in tags]
    starts = np.cumsum([0, *map(len, rows)])
    indices = np.array([column for row in rows for column in row], dtype=int)
    matrix = sparse.csr_array(
        (np.ones(len(indices), bool), indices, starts), (len(rows), len(columns))
    )
    return matrix, [spellings[key] for key in columns]

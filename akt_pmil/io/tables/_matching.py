"""Matching the ids of bags, and the names of features, between files that spell them apart."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from akt_pmil.bags import Array, BagData
from akt_pmil.io.tables._labels import id_keys
from akt_pmil.io.tables._names import PHOTO_SUFFIXES
from akt_pmil.io.tables._table import PathLike, listing, warn

# Only known extensions are dropped, since ids have dots of their own.
_SUFFIXES = (
    "svs|ndpi|mrxs|scn|vms|vmu|vsi|bif|czi|svslide|isyntax|qptiff|ome|dcm|nii|gz|csv|tsv|txt|"
    "sdf|mol|mol2|pdb|fcs|wav|mp3|mp4|h5|hdf5|npz|npy|pt|pth|"
) + "|".join(suffix[1:] for suffix in PHOTO_SUFFIXES)
_EXTENSIONS = re.compile(rf"(?<=.)(\.({_SUFFIXES})){{1,3}}$", re.IGNORECASE)

_Spelling = Callable[[str], list[str]]  # from an id to the keys that it may be found under
# Spaces, and marks that only join words: Cell-size is cell_size, but CD4- is not CD4, nor 1.5 15.
_JOINERS = re.compile(r"\s|(?<!\d)_|_(?!\d)|(?<=[^\W\d])[-.](?=\w)|(?<=\d)[-.](?=[^\W\d])")


class BagFinder:
    """Matches texts to the bags' ids: as written, or else in ever looser spellings."""

    def __init__(self, ids: Sequence[str]) -> None:
        self.ids, self._exact = ids, {name: bag for bag, name in enumerate(ids)}
        self._indexes: dict[_Spelling, dict[str, set[int]]] = {}

    def find(self, texts: Sequence[str]) -> Array:
        """Return the bag of each of some distinct texts, or -1 if it means none or several."""
        found = np.array([self._exact.get(text, -1) for text in texts], dtype=int)
        spellings = [(_without_extension, _without_extension)]  # of the ids, and of the texts
        # Where most ids agree to the letter, one that differs is another bag: the molecules
        # Oc1ccccc1 and OC1CCCCC1 differ only in case.
        if few_exact := 2 * (found >= 0).sum() <= min(len(texts), len(self.ids)):
            spellings += [(_any_case, _any_case), (_any_case, _endings), (_endings, _any_case)]
        if few_exact or _lost_zeros(self.ids, texts) or _lost_zeros(texts, self.ids):
            spellings += [(_as_number, _as_number)]
        for spell_id, spell_text in spellings:
            if not (index := self._indexes.setdefault(spell_id, defaultdict(set))):
                for bag, name in enumerate(self.ids):
                    for key in spell_id(name):
                        index[key].add(bag)
            # Once the text 007 has found its bag, the text 7 is another. But s1.svs is still s1.
            taken = set() if spell_text is _without_extension else set(found.tolist())
            for row in np.flatnonzero(found < 0).tolist():
                bags = next((index[key] for key in spell_text(texts[row]) if key in index), set())
                if len(bags) == 1 and not bags & taken:
                    (found[row],) = bags
        return found


def _without_extension(text: str) -> list[str]:
    return [_EXTENSIONS.sub("", text)]


def _any_case(text: str) -> list[str]:
    return _without_extension(id_keys([text])[0].replace("\\", "/"))


def _endings(text: str) -> list[str]:
    parts = _any_case(text)[0].split("/")
    return ["/".join(parts[start:]) for start in range(1, len(parts))]


def _as_number(text: str) -> list[str]:
    """Drop the leading zeros that a spreadsheet drops, and the marks that it adds."""
    key = _any_case(text)[0]
    digits = re.fullmatch(r"\d+|\d{1,3}([, ]\d{3})+", key)
    return [re.sub(r"^0+(?=\d)|\D", "", key)] if digits else []


def _lost_zeros(padded: Sequence[str], plain: Sequence[str]) -> bool:
    """Recognise 001 to 999 beside 1 to 999, where most ids agree although all zeros are lost."""
    same_length = len({len(text) for text in padded if text}) == 1
    return same_length and not any(re.match(r"0\d", text) for text in plain)


def match_names(wanted: Sequence[str], offered: Sequence[str]) -> list[int | None]:
    """Return the position in ``offered`` of each wanted name, or None.

    Exact matches come first. The rest match regardless of letter case and of the marks between
    words, where that leaves one candidate.
    """
    found: dict[int, int] = {}
    for spell in (str, _loose):
        taken = set(found.values())
        pairs: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, (names, done) in enumerate([(wanted, found), (offered, taken)]):
            for index, name in enumerate(names):
                if index not in done:
                    pairs[spell(name)][side].append(index)
        for left, right in pairs.values():
            if len(left) == len(right) == 1:
                found[left[0]] = right[0]
    return [found.get(index) for index in range(len(wanted))]


def feature_order(
    source: PathLike, offered: Sequence[str] | None, wanted: Sequence[str] | None, reference: str
) -> list[int] | None:
    """Return the columns of ``source`` in the wanted order, or None if they stay as they are."""
    if not wanted or not offered or tuple(wanted) == tuple(offered):
        return None
    order = match_names(wanted, offered)
    matched = [position for position in order if position is not None]
    if len(matched) == len(wanted) == len(offered):
        return None if matched == sorted(matched) else matched
    if len(wanted) == len(offered) and set(map(_loose, wanted)).isdisjoint(map(_loose, offered)):
        warn(f"{source} names its features differently: they are taken in order")
        return None
    lacks = [name for name, position in zip(wanted, order, strict=True) if position is None]
    adds = [offered[position] for position in sorted(set(range(len(offered))) - set(matched))]
    fault = f"{source} does not have the features of {reference}"
    if len(wanted) != len(offered):
        fault = f"{source} has {len(offered)} features, but {reference} have {len(wanted)}"
    details = [f"it {verb} {listing(x)}" for verb, x in (("lacks", lacks), ("adds", adds)) if x]
    raise ValueError("; ".join([fault, *details]))


def align_features(
    data: BagData, source: PathLike, names: Sequence[str] | None, width: int
) -> BagData:
    """Put the features in the order of the training file, by name where both files name them."""
    order = feature_order(source, data.feature_names, names, "the training bags")
    if (found := data.bags[0].shape[1]) != width:
        raise ValueError(f"{source} has {found} features, but the training bags have {width}")
    if order is None:
        return data
    bags = [bag[:, order] for bag in data.bags]
    return replace(data, bags=bags, feature_names=tuple(names or ()))


def _loose(name: str) -> str:
    text = unicodedata.normalize("NFKC", name).casefold().replace("−", "-")
    return _JOINERS.sub("", text)

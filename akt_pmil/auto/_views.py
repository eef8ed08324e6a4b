"""Which views are fitted, and with what settings. ``benchmarks/design`` chose them."""

from collections.abc import Collection, Iterator

from akt_pmil.auto._distances import fit_distances
from akt_pmil.auto._instance_trees import fit_instance_trees
from akt_pmil.auto._landmarks import find_landmarks, fit_landmarks
from akt_pmil.auto._pooled import fit_pooled
from akt_pmil.auto._screening import Screening
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.auto._witness import fit_rare_witness, fit_witness

FAMILIES = ("distances", "pooled", "instance_trees", "landmarks", "witness")
_PENALTIES = {"standard": [0.3], "unscaled": [0.3, 0.03], "unit": [0.3]}  # by scaling


def fit_views(data: Training, families: Collection[str]) -> Iterator[tuple[str, FittedViews]]:
    """Yield the views of the chosen families, each with its family."""
    scalings = list(_PENALTIES)
    if data.is_large:
        scalings = ["standard", "unit"] if data.is_sparse else ["standard"]
    if "distances" in families:
        for kind in scalings:
            yield "distances", fit_distances(data, kind)
    if "pooled" in families:
        yield "pooled", fit_pooled(data)
    # A thinned sample of big bags has lost its witnesses, and landmarks count the rest.
    is_redundant = data.is_large and data.has_big_bags and "landmarks" in families
    if "instance_trees" in families and not is_redundant:
        yield "instance_trees", fit_instance_trees(data)
    if "landmarks" not in families and "witness" not in families:
        return

    screening = Screening(data)
    landmarks = find_landmarks(data, screening)
    if "landmarks" in families:
        yield "landmarks", fit_landmarks(data, screening, landmarks)
    if "witness" in families:
        for kind in [] if data.is_large else scalings:
            penalties = [0.1, 0.01] if data.is_regression else _PENALTIES[kind]
            yield "witness", fit_witness(data, kind, penalties)
        for kind in scalings if data.is_large else ["standard"]:
            yield "witness", fit_rare_witness(data, screening, kind, penalty=0.15, sharpness=4.0)
        yield "witness", fit_rare_witness(data, screening, landmarks, penalty=0.015, sharpness=6.0)

"""The views of a bag, and the settings with which each is fitted."""

from collections.abc import Collection, Iterator

from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.auto.views._distances import fit_distances
from akt_pmil.auto.views._landmarks import find_landmarks, fit_landmarks, fit_prototypes
from akt_pmil.auto.views._pooled import fit_instance_trees, fit_pooled, fit_rarity
from akt_pmil.auto.views._screening import Screening
from akt_pmil.auto.views._witness import Inputs, fit_witness

DEFAULT_FAMILIES = ("distances", "pooled", "rarity", "landmarks", "witness")
FAMILIES = (*DEFAULT_FAMILIES, "instance_trees")

# The Settings of each witness view were set by hand, on the sets of benchmarks/design. The views of
# rare witnesses subtract the bag's mean score, and start from the screening's guess.
_WITNESS, _WITNESS_IN_REGRESSION = (2.0, [0.3, 0.3]), (6.0, [0.1, 0.1, 0.01])
_RARE, _RARE_ON_LANDMARKS = (4.0, [0.15, 0.15]), (6.0, [0.015, 0.015])


def fit_views(data: Training, families: Collection[str]) -> Iterator[tuple[str, FittedViews]]:
    """Yield the views of the chosen families, each with its family."""
    # Standardising would let the rarest words of a text drown the others.
    scaling = data.scaling("unit" if data.is_sparse else "standard")
    if "distances" in families:
        yield "distances", fit_distances(data, scaling)
    if "pooled" in families:
        yield "pooled", fit_pooled(data)
    if "rarity" in families:
        yield "rarity", fit_rarity(data)
    if "instance_trees" in families:
        yield "instance_trees", fit_instance_trees(data, for_heat_map=False)
    if "landmarks" not in families and "witness" not in families:
        return

    screening = Screening(data)
    landmarks, table = find_landmarks(data, screening)
    if "landmarks" in families:
        yield "landmarks", fit_prototypes(data, screening.projection)
        yield "landmarks", fit_landmarks(data, landmarks, table)
    if "witness" in families:
        mean_memberships = table[:, : len(landmarks.points)] ** 2  # the table has their roots
        on_landmarks = Inputs(landmarks, list(screening.projected), mean_memberships)
        common = _WITNESS_IN_REGRESSION if data.is_regression else _WITNESS
        for arguments in [
            ("witness", Inputs.scaled(data, scaling), common, None),
            ("rare witness", Inputs.scaled(data, data.scaling("standard")), _RARE, screening),
            ("rare witness on landmarks", on_landmarks, _RARE_ON_LANDMARKS, screening),
        ]:
            yield "witness", fit_witness(data, *arguments)


def heat_map_trees(data: Training, views: dict[str, FittedViews]) -> FittedViews | None:
    """Return the instance trees that back up the witness views, given a view of each family.

    Sparse data gets none unless they are named: on text they are slow, and never beat the views.
    """
    if "witness" in views and "instance_trees" not in views and not data.is_sparse:
        return fit_instance_trees(data, for_heat_map=True)
    return views.get("instance_trees")

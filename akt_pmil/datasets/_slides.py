"""Simulated pathology slides: big bags, rare witnesses, and a shift for each patient."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.utils import check_random_state, check_scalar

from akt_pmil.bags import Array, BagData
from akt_pmil.datasets._synthetic import check_share, draw_sizes

_TILE = 256  # pixels between the corners of neighbouring tiles


def make_slides(
    n_bags: int = 160,
    *,
    bag_size: int | tuple[int, int] = (500, 2000),
    n_features: int = 384,
    positive_share: float = 0.01,
    slides_per_patient: int = 2,
    noise: float = 0.3,
    patient_shift: float = 0.15,
    random_state: Any = None,
) -> BagData:
    """Generate slides whose tiles are embedded digits, with a small lesion of nines.

    A tile is one of scikit-learn's handwritten digits under a random ``tanh`` map, plus noise
    and its patient's shift. Each slide has its own mixture of the digits 0 to 8. Patients
    alternate between positive and negative, and each slide of a positive one has nines that lie
    together. The map is the same for every seed, so another seed gives a test set.

    Parameters
    ----------
    n_bags : int, default=160
        The number of slides.
    bag_size : int or (int, int), default=(500, 2000)
        The number of tiles in a slide, or its least and greatest value.
    n_features : int, default=384
        The number of features.
    positive_share : float, default=0.01
        The share of a positive slide's tiles that are witnesses, rounded up.
    slides_per_patient : int, default=2
        The number of consecutive slides that share a patient, and so a label and a shift.
    noise : float, default=0.3
        The standard deviation of the noise in each feature of each tile.
    patient_shift : float, default=0.15
        The standard deviation of each feature's shift between patients.
    random_state : int, RandomState or None, default=None
        The seed.

    Returns
    -------
    BagData
        Bags of float32, with ``labels`` and ``instance_labels`` of 0 and 1, patients as
        ``groups``, and the tiles' positions in pixels as ``coords``.

    Examples
    --------
    >>> data = make_slides(4, bag_size=300, n_features=16, random_state=0)
    >>> data.groups.tolist(), [int(labels.sum()) for labels in data.instance_labels]
    (['patient0', 'patient0', 'patient1', 'patient1'], [3, 3, 0, 0])
    """
    check_scalar(slides_per_patient, "slides_per_patient", Integral, min_val=1)
    check_scalar(n_bags, "n_bags", Integral, min_val=slides_per_patient + 1)
    check_scalar(n_features, "n_features", Integral, min_val=1)
    check_share(positive_share, "positive_share")
    check_scalar(noise, "noise", Real, min_val=0)
    check_scalar(patient_shift, "patient_shift", Real, min_val=0)
    seeds = check_random_state(random_state)
    sizes = draw_sizes(n_bags, bag_size, seeds)
    rng = np.random.default_rng(seeds.randint(2**31))  # it draws float32, three times as fast

    tissues, digits = _embed_digits(n_features)
    patients = np.arange(n_bags) // slides_per_patient
    labels = 1 - patients % 2
    shifts = patient_shift * rng.standard_normal((patients[-1] + 1, n_features), np.float32)
    bags, instance_labels, coords = [], [], []
    for size, label, patient in zip(sizes, labels, patients, strict=True):
        grid = np.column_stack(np.divmod(np.arange(size), int(np.ceil(np.sqrt(size)))))
        from_lesion = ((grid - grid[rng.integers(size)]) ** 2).sum(axis=1)
        nearest_first = np.argsort(from_lesion, kind="stable")
        witness = np.zeros(size, bool)
        witness[nearest_first[: label * int(np.ceil(positive_share * size - 1e-9))]] = True

        mixture = np.append(rng.dirichlet(np.full(9, 3.0)), 0)[digits]
        rows = rng.choice(len(digits), size, p=mixture / mixture.sum())
        rows[witness] = rng.choice(np.flatnonzero(digits == 9), witness.sum())
        bag = rng.standard_normal((size, n_features), np.float32)
        bag *= noise
        bag += tissues[rows]
        bag += shifts[patient]
        bags.append(bag)
        instance_labels.append(witness.astype(int))
        coords.append(_TILE * grid[:, ::-1])
    return BagData(
        bags,
        labels,
        np.char.add("slide", np.arange(n_bags).astype(str)),
        instance_labels,
        groups=np.char.add("patient", patients.astype(str)),
        coords=coords,
    )


def _embed_digits(n_features: int) -> tuple[Array, Array]:
    pixels, digits = load_digits(return_X_y=True)
    pixels = (pixels - pixels.mean(axis=0)) / pixels.var(axis=0).sum() ** 0.5
    weights = np.random.RandomState(0).standard_normal((pixels.shape[1], n_features))
    return np.tanh(pixels @ weights).astype(np.float32), digits

"""Seeded generators of bags, tagged images and slides."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.utils import check_random_state, check_scalar

from akt_pmil.bags import Array, BagData

# The angle of each source's concept from the target's, in degrees.
_SOURCE_ANGLES = {"related": 15, "opposed": 180, "unrelated": 90}
_TILE = 256  # pixels between the corners of neighbouring tiles of a slide


def make_bags(
    n_bags: int = 100,
    *,
    bag_size: int | tuple[int, int] = (4, 10),
    n_features: int = 2,
    positive_share: float = 0.25,
    separation: float = 4.0,
    random_state: Any = None,
) -> BagData:
    """Generate bags whose instance labels are known.

    Negative instances are standard normal. Positive ones are shifted along the first feature, and
    occur in positive bags only. Bags alternate between positive and negative. The
    :class:`~akt_pmil.BagData` has ``labels`` and ``instance_labels`` of 0 and 1.

    Parameters
    ----------
    n_bags : int, default=100
        The number of bags.
    bag_size : int or (int, int), default=(4, 10)
        The number of instances in a bag, or its least and greatest value.
    n_features : int, default=2
        The number of features.
    positive_share : float, default=0.25
        The share of a positive bag's instances that are positive, rounded up.
    separation : float, default=4.0
        The shift of the positive instances, in standard deviations.
    random_state : int, RandomState or None, default=None
        The seed.

    Examples
    --------
    >>> data = make_bags(4, bag_size=5, positive_share=0.6, random_state=0)
    >>> data.labels.tolist(), [int(labels.sum()) for labels in data.instance_labels]
    ([1, 0, 1, 0], [3, 0, 3, 0])
    """
    check_scalar(n_features, "n_features", Integral, min_val=1)
    shifts = np.outer([0, separation], np.eye(1, n_features))
    return _draw(n_bags, bag_size, positive_share, shifts, check_random_state(random_state))


def make_transfer_bags(
    n_bags: int = 20,
    *,
    n_source_bags: int = 60,
    bag_size: int | tuple[int, int] = (4, 10),
    n_features: int = 2,
    positive_share: float = 0.25,
    separation: float = 4.0,
    random_state: Any = None,
) -> tuple[BagData, dict[str, tuple[list[Array], Any]]]:
    """Generate a target category and three source categories.

    Each category's concept lies on a circle about the background, in the first two features. The
    concept of ``"related"`` is next to the target's. That of ``"opposed"`` is across the circle,
    and occurs in the target's negative bags. That of ``"unrelated"`` is at a right angle, and
    occurs in no target bag. The circle is the same for every seed, so another seed gives a test
    set.

    Parameters
    ----------
    n_bags, n_source_bags : int
        The numbers of bags of the target, and of each source.
    n_features : int, default=2
        The number of features, at least 2. All but the first two are noise.
    separation : float, default=4.0
        The radius of the circle, in standard deviations.
    bag_size, positive_share, random_state
        As in :func:`make_bags`, for each category.

    Returns
    -------
    target : BagData
        The target's bags, labelled as in :func:`make_bags`.
    sources : dict of str to (bags, y)
        The sources, as the transfer estimators take them.

    Examples
    --------
    >>> target, sources = make_transfer_bags(6, bag_size=5, random_state=0)
    >>> target, list(sources)
    (BagData(6 bags, 30 instances), ['related', 'opposed', 'unrelated'])
    """
    check_scalar(n_features, "n_features", Integral, min_val=2)
    rng = check_random_state(random_state)
    plane = separation * np.eye(2, n_features)
    target = _draw(n_bags, bag_size, positive_share, np.outer([-1, 1], plane[0]), rng)
    sources = {}
    for name, degrees in _SOURCE_ANGLES.items():
        angle = np.radians(degrees)
        shifts = np.outer([0, 1], np.array([np.cos(angle), np.sin(angle)]) @ plane)
        source = _draw(n_source_bags, bag_size, positive_share, shifts, rng)
        sources[name] = (source.bags, source.labels)
    return target, sources


def make_tagged(
    n_samples: int = 1000,
    *,
    n_features: int = 10,
    n_tags: int | None = None,
    prevalence: float = 0.2,
    precision: float = 0.6,
    recall: float = 0.5,
    separation: float = 3.0,
    random_state: Any = None,
) -> tuple[Array, Array, Array]:
    """Generate images with tags that are partly wrong and partly missing.

    Images are standard normal, and each concept shifts those that show it in a random direction.
    Concepts occur independently, and which tags are wrong or missing does not depend on features.

    Parameters
    ----------
    n_samples, n_features : int
        The numbers of images and of features.
    n_tags : int or None, default=None
        The number of tags. None gives one tag, as 1-d arrays.
    prevalence : float, default=0.2
        The share of the images that show each concept.
    precision : float, default=0.6
        The share of the tagged images that show the concept.
    recall : float, default=0.5
        The share of the images showing the concept that are tagged.
    separation : float, default=3.0
        The length of each shift, in standard deviations.
    random_state : int, RandomState or None, default=None
        The seed.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The features.
    tagged, truth : ndarray of bool of shape (n_samples,) or (n_samples, n_tags)
        The noisy tags, and what each image shows.

    Examples
    --------
    >>> X, tagged, truth = make_tagged(600, precision=0.6, recall=0.5, random_state=0)
    >>> float(truth[tagged].mean()), float(tagged[truth].mean())
    (0.6, 0.5)
    """
    n_columns = 1 if n_tags is None else n_tags
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(n_features, "n_features", Integral, min_val=1)
    check_scalar(n_columns, "n_tags", Integral, min_val=1)
    for name, share in {"prevalence": prevalence, "precision": precision, "recall": recall}.items():
        _check_share(share, name)
    n_true = round(prevalence * n_samples)
    n_right = round(recall * n_true)
    n_wrong = round(n_right * (1 - precision) / precision)
    if n_true + n_wrong > n_samples:
        raise ValueError(
            f"precision={precision} needs {n_wrong} wrong tags, "
            f"but only {n_samples - n_true} images lack the concept"
        )
    rng = check_random_state(random_state)
    place = np.column_stack([rng.permutation(n_samples) for _ in range(n_columns)])
    truth = place < n_true
    tagged = (place >= n_true - n_right) & (place < n_true + n_wrong)
    shifts = rng.standard_normal((n_columns, n_features))
    shifts *= separation / np.linalg.norm(shifts, axis=1, keepdims=True)
    X = rng.standard_normal((n_samples, n_features)) + truth @ shifts
    return (X, tagged[:, 0], truth[:, 0]) if n_tags is None else (X, tagged, truth)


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
    n_bags, bag_size, n_features, positive_share, random_state
        As in :func:`make_bags`. A bag is a slide, and an instance is a tile.
    slides_per_patient : int, default=2
        The number of consecutive slides that share a patient, and so a label and a shift.
    noise : float, default=0.3
        The standard deviation of the noise in each feature of each tile.
    patient_shift : float, default=0.15
        The standard deviation of each feature's shift between patients.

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
    _check_share(positive_share, "positive_share")
    check_scalar(noise, "noise", Real, min_val=0)
    check_scalar(patient_shift, "patient_shift", Real, min_val=0)
    seeds = check_random_state(random_state)
    sizes = _draw_sizes(n_bags, bag_size, seeds)
    rng = np.random.default_rng(seeds.randint(2**31))  # it draws float32, three times as fast

    pixels, digits = load_digits(return_X_y=True)
    pixels = (pixels - pixels.mean(axis=0)) / pixels.var(axis=0).sum() ** 0.5
    weights = np.random.RandomState(0).standard_normal((pixels.shape[1], n_features))
    tissues = np.tanh(pixels @ weights).astype(np.float32)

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
    ids = np.char.add("slide", np.arange(n_bags).astype(str))
    groups = np.char.add("patient", patients.astype(str))
    return BagData(bags, labels, ids, instance_labels, groups=groups, coords=coords)


def _check_share(value: float, name: str) -> None:
    check_scalar(value, name, Real, min_val=0, max_val=1, include_boundaries="right")


def _draw_sizes(n_bags: int, bag_size: Any, rng: np.random.RandomState) -> Array:
    least, greatest = np.broadcast_to(bag_size, 2)
    if not 1 <= least <= greatest:
        raise ValueError(f"bag_size must be at least 1, or a rising pair, not {bag_size}")
    return rng.randint(least, greatest + 1, n_bags)


def _draw(
    n_bags: int, bag_size: Any, positive_share: float, shifts: Array, rng: np.random.RandomState
) -> BagData:
    """Draw background bags, and move a share of each by ``shifts[label]``."""
    check_scalar(n_bags, "n_bags", Integral, min_val=2)
    _check_share(positive_share, "positive_share")
    labels = 1 - np.arange(n_bags) % 2
    bags, instance_labels = [], []
    for label, size in zip(labels, _draw_sizes(n_bags, bag_size, rng), strict=True):
        moved = rng.permutation(size) < positive_share * size - 1e-9
        bags.append(rng.standard_normal((size, shifts.shape[1])) + np.outer(moved, shifts[label]))
        instance_labels.append(label * moved)
    return BagData(bags, labels, np.arange(n_bags).astype(str), instance_labels)

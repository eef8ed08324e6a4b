"""The vectors that ``search`` and ``audit`` learn from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler, normalize

from akt_pmil.bags import Array
from akt_pmil.features._classical import GlobalFeatures, WholePhotoFeatures
from akt_pmil.features._extractor import describe_readable
from akt_pmil.features._photo import Photo
from akt_pmil.features._pretrained import DEFAULT_MODEL, PretrainedFeatures, model_config
from akt_pmil.features._vectors import EnergyPCA

# On the design photos of Corel-5k and CIFAR-10, 224 pixels took twice as long for little gain.
DINOV2_SIZE = 168
_N_GLOBAL = 426


class _Classical(GlobalFeatures):
    """The 426 global features, then the whole photo's colour and texture as a region has them."""

    def _describe(self, pixels: Array) -> Array:
        whole = WholePhotoFeatures()._describe(pixels)[:-3]  # The last three are the shape.
        return np.concatenate([super()._describe(pixels), whole])


def search_vectors(
    photos: Sequence[Photo], network: str | None = None, jobs: int = 1
) -> tuple[Array, list[int]]:
    """Return a vector for each photo that can be read, and the positions of those photos.

    Without a network the features are classical. Vectors are scaled to suit the collection, so
    describe together the photos that are to be compared.
    """
    if network is None:
        X, kept = describe_readable(_Classical(n_jobs=jobs, verbose=True), photos)
        reduced = EnergyPCA().fit_transform(X[:, :_N_GLOBAL])
        # Three times the scale gives the second part, a ninth as wide, the variance of the first.
        return np.hstack([reduced, 3 * StandardScaler().fit_transform(X[:, _N_GLOBAL:])]), kept
    extractor = search_network(network)
    X, kept = describe_readable(extractor, photos)
    return (X if extractor.pooling == "text" else balance_halves(X)), kept


def balance_halves(X: Array) -> Array:
    """Centre the class token and the mean patch, and give each unit length."""
    halves = (X - X.mean(axis=0)).reshape(2 * len(X), -1)
    return normalize(halves, copy=False).reshape(X.shape)


def search_network(network: str) -> PretrainedFeatures:
    """Choose the pooling and the input size. Most networks need the size they were trained on."""
    # The default is known, which saves importing the hub's client.
    config: Any = {"model_type": "dinov2"} if network == DEFAULT_MODEL else model_config(network)
    trained = config.get("vision_config", config).get("image_size")
    size = trained if isinstance(trained, int) else 224
    if config.get("model_type", "").startswith("dinov2"):
        size = DINOV2_SIZE
    pooling = "text" if "text_config" in config else "class+mean"
    return PretrainedFeatures(network, pooling=pooling, size=size, verbose=True)

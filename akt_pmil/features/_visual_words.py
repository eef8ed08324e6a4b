"""PMIL-CPB's features for the Google set: histograms of quantised SIFT descriptors."""

from collections.abc import Iterable
from dataclasses import field
from typing import Any, ClassVar, Self

import cv2
import numpy as np
from scipy.cluster.vq import vq
from sklearn.cluster import KMeans
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from akt_pmil import _parameters as param
from akt_pmil._system import compiled
from akt_pmil.bags import Array
from akt_pmil.features._classical import canny_edges
from akt_pmil.features._extractor import PhotoExtractor, as_list
from akt_pmil.features._photo import Photo

_DETECTORS = ("Kadir-Brady", "Harris-Hessian", "DoG", "Edge-Laplace")
_BASE_SIGMA = 1.6
_SIGMAS = _BASE_SIGMA * 2 ** (np.arange(-1, 9) / 3)
_MAX_POINTS, _MAX_EDGE_POINTS = 200, 500
_MIN_RADIUS, _MAX_RADIUS, _N_GREYS, _STRIDE = 5, 25, 16, 3
_DESCRIPTORS_PER_WORD = 100


@param.estimator_class
class VisualWords(PhotoExtractor):
    """Describe each photo by how often it shows each visual word.

    Four detectors find points: Kadir-Brady saliency, Harris-Hessian, differences of Gaussians (up
    to 200 each) and Edge-Laplace (up to 500). Each point gets an upright SIFT descriptor, and each
    detector its own k-means codebook. A feature is the share of one detector's points that are
    nearest to one of its words. Descriptors are cached, so new codebooks are quick to fit.

    Parameters
    ----------
    n_words : int, default=200
        The size of each of the four codebooks.
    random_state : int, RandomState or None, default=None
        Seeds k-means and its sample of about 100 descriptors for each word.
    $extractor_parameters

    Attributes
    ----------
    codebooks_ : ndarray of shape (4, n_words, 128)
        The words of each detector.

    Examples
    --------
    >>> from skimage import data
    >>> words = VisualWords(n_words=5, random_state=0).fit([data.coffee(), data.camera()])
    >>> words.transform([data.astronaut()]).shape
    (1, 20)
    """

    n_words: param.PositiveInt = field(default=200, kw_only=False)
    random_state: param.Seed = None

    _stored: ClassVar = ["codebooks_"]

    def fit(self, photos: Iterable[Photo], y: Any = None) -> Self:
        photos, rng = as_list(photos), check_random_state(self.random_state)
        quota = -(-_DESCRIPTORS_PER_WORD * self.n_words // len(photos))
        samples = [
            [rows[rng.permutation(len(rows))[:quota]] for rows in _by_detector(values)]
            for values in self._descriptions(photos)
        ]
        codebooks = []
        for name, parts in zip(_DETECTORS, zip(*samples, strict=True), strict=True):
            sample = np.unique(np.vstack(parts), axis=0).astype(np.float64)
            if len(sample) < self.n_words:
                raise ValueError(
                    f"the {name} detector found {len(sample)} distinct points, too few for "
                    f"{self.n_words} words: add photos or lower n_words"
                )
            k_means = KMeans(self.n_words, n_init=1, max_iter=30, random_state=rng)
            codebooks.append(k_means.fit(sample).cluster_centers_)
        self.codebooks_ = np.stack(codebooks)
        return self

    def points(self, photo: Photo) -> dict[str, Array]:
        """Return a dict of each detector's points: rows of x, y and scale σ, in working pixels.

        $takes_photo
        """
        grey = cv2.cvtColor(self._load(photo), cv2.COLOR_RGB2GRAY)
        return dict(zip(_DETECTORS, _detect(grey), strict=True))

    def _describe(self, pixels: Array) -> Array:
        """Return one row for each point: its detector, then its descriptor."""
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        found = _detect(grey)
        detectors = np.repeat(np.arange(len(found)), [len(points) for points in found])
        if not len(detectors):
            return np.zeros((0, 129), np.uint8)
        points = np.vstack(found)
        # OpenCV reads a point from the pyramid level packed into its octave, three layers to each.
        octaves, layers = np.divmod(np.rint(3 * np.log2(points[:, 2] / _BASE_SIGMA)).clip(0, 11), 3)
        keypoints = [
            cv2.KeyPoint(x, y, 2 * sigma, angle=0, octave=int(level))
            for (x, y, sigma), level in zip(points.tolist(), octaves + 256 * layers, strict=True)
        ]
        descriptors = cv2.SIFT.create().compute(grey, keypoints)[1]
        return np.column_stack([detectors, descriptors]).astype(np.uint8)

    def _finish(self, values: Array) -> Array:
        check_is_fitted(self)
        shares: Array = np.zeros(self.codebooks_.shape[:2])
        for detector, rows in enumerate(_by_detector(values)):
            if len(rows):
                words = vq(rows.astype(np.float64), self.codebooks_[detector], False)[0]
                shares[detector] = np.bincount(words, minlength=shares.shape[1]) / len(rows)
        return shares.ravel()


def _by_detector(values: Array) -> list[Array]:
    return [values[values[:, 0] == detector, 1:] for detector in range(len(_DETECTORS))]


def _detect(grey: Array) -> list[Array]:
    """Return the points of each of the ``_DETECTORS``, as rows of (x, y, σ) in pixels."""
    smoothed = [cv2.GaussianBlur(grey / np.float32(255), (0, 0), sigma) for sigma in _SIGMAS]
    laplacian, hessian = np.stack(list(map(_laplacian_and_hessian, smoothed, _SIGMAS)), axis=1)
    # The least and the greatest scale have one neighbour, so neither can be a peak.
    is_peak = (laplacian[1:-1] > laplacian[:-2]) & (laplacian[1:-1] > laplacian[2:])
    harris = np.stack(list(map(_harris, smoothed[1:-1], _SIGMAS[1:-1])))
    corners, blobs = _peaks(harris, is_peak, 1e-7), _peaks(hessian[1:-1], is_peak, 1e-4)
    others = _difference_of_gaussians(grey), _edge_laplace(grey, laplacian)
    return [_kadir_brady(grey), np.vstack([corners, blobs]), *others]


def _derivative(smooth: Array, sigma: float, dx: int, dy: int) -> Array:
    """Differentiate, and normalise for the scale."""
    return cv2.Sobel(smooth, cv2.CV_32F, dx, dy, scale=(2 * sigma) ** (dx + dy) / 16)


def _laplacian_and_hessian(smooth: Array, sigma: float) -> tuple[Array, Array]:
    xx, yy, xy = (_derivative(smooth, sigma, *orders) for orders in ((2, 0), (0, 2), (1, 1)))
    return np.abs(xx + yy), xx * yy - xy**2


def _harris(smooth: Array, sigma: float) -> Array:
    x, y = _derivative(smooth, sigma, 1, 0), _derivative(smooth, sigma, 0, 1)
    a, b, c = (cv2.GaussianBlur(product, (0, 0), 1.4 * sigma) for product in (x * x, x * y, y * y))
    return a * c - b**2 - 0.04 * (a + c) ** 2


def _peaks_over_space(values: Array) -> Array:
    return values == cv2.dilate(values, np.ones((3, 3), np.uint8))


def _strongest(points: Array, strength: Array, n_points: int) -> Array:
    return points[np.argsort(-strength, kind="stable")[:n_points]]


def _peaks(response: Array, is_peak_over_scale: Array, threshold: float) -> Array:
    """Keep the response's peaks over space at which the Laplacian peaks over scale."""
    found = np.stack([_peaks_over_space(layer) for layer in response])
    found &= (response > threshold) & is_peak_over_scale
    scale, y, x = np.unravel_index(np.flatnonzero(found), found.shape)
    points = np.column_stack([x, y, _SIGMAS[1 + scale]])
    return _strongest(points, response[scale, y, x], _MAX_POINTS // 2)


def _difference_of_gaussians(grey: Array) -> Array:
    found = cv2.SIFT.create().detect(grey)  # It repeats a point for each of its orientations.
    points = np.reshape(sorted({(*p.pt, p.size / 2, p.response) for p in found}), (-1, 4))
    return _strongest(points[:, :3], points[:, 3], _MAX_POINTS)


def _edge_laplace(grey: Array, laplacian: Array) -> Array:
    y, x = np.nonzero(canny_edges(grey)[0])
    kept = np.linspace(0, len(x) - 1, min(len(x), _MAX_EDGE_POINTS)).astype(int)
    y, x = y[kept], x[kept]
    return np.column_stack([x, y, _SIGMAS[laplacian[:, y, x].argmax(axis=0)]])


def _kadir_brady(grey: Array) -> Array:
    levels = np.pad(grey // (256 // _N_GREYS), _MAX_RADIUS + 1, "reflect")
    dy, dx = np.mgrid[-_MAX_RADIUS - 1 : _MAX_RADIUS + 2, -_MAX_RADIUS - 1 : _MAX_RADIUS + 2]
    rings = np.ceil(np.hypot(dy, dx)).ravel()
    outwards = np.argsort(rings, kind="stable")
    disc_sizes = np.searchsorted(rings[outwards], np.arange(_MAX_RADIUS + 2), "right")
    saliency, radius = _saliency(levels, (dy * levels.shape[1] + dx).ravel()[outwards], disc_sizes)
    y, x = np.nonzero(_peaks_over_space(saliency) & (saliency > 0))
    # SIFT reads 6σ to each side, so this σ shows it the disc and as much again around it.
    points = np.column_stack([x * _STRIDE, y * _STRIDE, radius[y, x] / 3])
    return _strongest(points, saliency[y, x], _MAX_POINTS)


@compiled(error_model="numpy")
def _saliency(levels: Array, offsets: Array, disc_sizes: Array) -> tuple[Array, Array]:
    """On a grid, find the greatest H s²/(2s − 1) ‖p_s − p_{s−1}‖₁ at a peak of the entropy H."""
    margin, flat = _MAX_RADIUS + 1, levels.ravel()
    ys = np.arange(margin, levels.shape[0] - margin, _STRIDE)
    xs = np.arange(margin, levels.shape[1] - margin, _STRIDE)
    saliency, radius = np.zeros((len(ys), len(xs))), np.zeros((len(ys), len(xs)))
    logs = np.log(np.maximum(np.arange(disc_sizes[-1] + 1), 1))
    counts, shares = np.zeros(_N_GREYS, np.int64), np.zeros(_N_GREYS)
    entropy, change = np.zeros(margin + 1), np.zeros(margin + 1)
    for row, column in np.ndindex(saliency.shape):
        centre, start = ys[row] * levels.shape[1] + xs[column], 0
        counts[:], shares[:], entropy[:], change[:] = 0, 0, 0, 0
        for s in range(_MIN_RADIUS - 1, margin + 1):
            size = disc_sizes[s]
            for offset in offsets[start:size]:  # An unsigned index spares the test for a negative.
                counts[flat[np.uint64(centre + offset)]] += 1
            start = size
            for level in range(_N_GREYS):
                if counts[level]:
                    share = counts[level] / size
                    entropy[s] += share * (logs[size] - logs[counts[level]])
                    change[s] += abs(share - shares[level])
                    shares[level] = share
        for s in range(_MIN_RADIUS, margin):
            value = entropy[s] * s * s / (2 * s - 1) * change[s]
            if entropy[s - 1] < entropy[s] > entropy[s + 1] and value > saliency[row, column]:
                saliency[row, column], radius[row, column] = value, s
    return saliency, radius

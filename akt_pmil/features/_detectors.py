"""Four interest point detectors. Each returns rows of (x, y, σ), in pixels."""

import cv2
import numpy as np

from akt_pmil._system import compiled
from akt_pmil.bags import Array
from akt_pmil.features._global import canny_edges

DETECTORS = ("Kadir-Brady", "Harris-Hessian", "DoG", "Edge-Laplace")
BASE_SIGMA = 1.6
_SIGMAS = BASE_SIGMA * 2 ** (np.arange(-1, 9) / 3)
_MAX_POINTS = 200
_MAX_EDGE_POINTS = 500
_MIN_RADIUS, _MAX_RADIUS, _N_GREYS, _STRIDE = 5, 25, 16, 3


def detect(grey: Array) -> list[Array]:
    """Return the points of each detector, in the order of ``DETECTORS``."""
    laplacian, hessian, harris = np.stack([_responses(grey, sigma) for sigma in _SIGMAS], axis=1)
    corners = _laplace_points(harris, laplacian, 1e-7)
    blobs = _laplace_points(hessian, laplacian, 1e-4)
    return [
        _kadir_brady(grey),
        np.vstack([corners, blobs]),
        _difference_of_gaussians(grey),
        _edge_laplace(grey, laplacian),
    ]


def _responses(grey: Array, sigma: float) -> Array:
    """Return the scale-normalised |Laplacian|, determinant of the Hessian and Harris measure."""
    smooth = cv2.GaussianBlur(grey / np.float32(255), (0, 0), sigma)
    x, y, xx, yy, xy = (
        cv2.Sobel(smooth, cv2.CV_32F, dx, dy, scale=(2 * sigma) ** (dx + dy) / 16)
        for dx, dy in ((1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
    )
    a, b, c = (cv2.GaussianBlur(product, (0, 0), 1.4 * sigma) for product in (x * x, x * y, y * y))
    return np.stack([np.abs(xx + yy), xx * yy - xy**2, a * c - b**2 - 0.04 * (a + c) ** 2])


def _peaks_over_scale(values: Array) -> Array:
    peaks = np.zeros(values.shape, bool)
    peaks[1:-1] = (values[1:-1] > values[:-2]) & (values[1:-1] > values[2:])
    return peaks


def _peaks_over_space(values: Array) -> Array:
    return values == cv2.dilate(values, np.ones((3, 3), np.uint8))


def _strongest(points: Array, strength: Array, n_points: int) -> Array:
    return points[np.argsort(-strength, kind="stable")[:n_points]]


def _laplace_points(response: Array, laplacian: Array, threshold: float) -> Array:
    """Keep the response's peaks over space at which the Laplacian peaks over scale."""
    found = np.stack([_peaks_over_space(layer) for layer in response])
    found &= (response > threshold) & _peaks_over_scale(laplacian)
    scale, y, x = np.unravel_index(np.flatnonzero(found), found.shape)
    points = np.column_stack([x, y, _SIGMAS[scale]])
    return _strongest(points, response[scale, y, x], _MAX_POINTS // 2)


def _difference_of_gaussians(grey: Array) -> Array:
    # OpenCV repeats a point for each of its orientations.
    found = {
        (*point.pt, point.size / 2, point.response) for point in cv2.SIFT.create().detect(grey)
    }
    points = np.reshape(sorted(found), (-1, 4))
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


@compiled()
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
        counts[:], entropy[:], change[:] = 0, 0, 0
        for s in range(_MIN_RADIUS - 1, margin + 1):
            size = disc_sizes[s]
            for index in range(start, size):
                counts[flat[centre + offsets[index]]] += 1
            start = size
            for level in range(_N_GREYS):
                share = counts[level] / size
                entropy[s] += share * (logs[size] - logs[counts[level]])
                change[s] += abs(share - shares[level])
                shares[level] = share
        for s in range(_MIN_RADIUS, margin):
            value = entropy[s] * s * s / (2 * s - 1) * change[s]
            if entropy[s - 1] < entropy[s] > entropy[s + 1] and value > saliency[row, column]:
                saliency[row, column], radius[row, column] = value, s
    return saliency, radius

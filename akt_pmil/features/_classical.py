"""Colour, texture and shape: of regions for AKT-MIL, and of the whole photo for PMIL-CPB."""

from typing import Any

import cv2
import numpy as np
import pywt
from scipy import sparse
from scipy.cluster.vq import vq

from akt_pmil import _parameters as param
from akt_pmil.bags import Array
from akt_pmil.features._extractor import PhotoExtractor
from akt_pmil.features._photo import Photo, grid_cells

_GRID, _N_DIRECTIONS = 5, 72  # of the global features
_BLOCK = 4
_MAX_REGIONS = 16
# Mean squared distances in L*u*v*, set so that Corel-5k training photos average about 4.3 regions.
_SMALL_DISTORTION = 150.0
_SMALL_DECREASE = 35.0
_N_GREYS, _N_HUES = 4, 12
_N_COLOURS = _N_GREYS + 2 * _N_HUES
_NAMES = (
    *(f"grey_{level}" for level in range(_N_GREYS)),
    *(f"hue_{30 * hue}_{tone}" for hue in range(_N_HUES) for tone in ("dark", "light")),
    *(f"{channel}_{moment}" for channel in "Luv" for moment in ("mean", "spread", "skew")),
    "size",
    *(f"texture_{level}_{band}" for level in (1, 2, 3) for band in ("LH", "HL", "HH")),
    *(f"inertia_{order}" for order in (1, 2, 3)),
)


class _RegionExtractor(PhotoExtractor):
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return an array with the names of the 50 features.

        Parameters
        ----------
        input_features : ignored
        """
        return np.array(_NAMES, dtype=object)


@param.estimator_class
class RegionBags(_RegionExtractor):
    r"""Turn each photo into a bag with one instance for each region.

    Blocks of 4 × 4 pixels are clustered by k-means on colour and texture, and k rises until the
    distortion or its decrease is small. A region has 50 features, which want standardising:

    - colour histogram (28): the square root of its share of 4 greys and 12 hues, dark or light;
    - colour moments (9): mean, standard deviation and cube root of the third moment of L*u*v*;
    - size (1): its share of the photo;
    - texture (9): :math:`\log(1 + \mathrm{RMS})` of three wavelet bands at three levels;
    - shape (3): the logarithm of its inertia of orders 1 to 3, relative to a disc's.

    The paper names these five kinds and gives no details, so this is a reconstruction.

    Parameters
    ----------
    $extractor_parameters

    Examples
    --------
    >>> from skimage import data
    >>> (bag,) = RegionBags().transform([data.coffee()])
    >>> bag.shape[1], len(bag) == RegionBags().regions(data.coffee()).max() + 1
    (50, np.True_)
    """

    def regions(self, photo: Photo) -> Array:
        """Return each pixel's row in the bag, at the working size. Row 0 is the largest region.

        $takes_photo
        """
        return _to_pixels(_segment(*_colour_and_texture(self._load(photo))))

    def _describe(self, pixels: Array) -> Array:
        luv, energy = _colour_and_texture(pixels)
        return _describe_regions(pixels, luv, energy, _segment(luv, energy))


@param.estimator_class
class WholePhotoFeatures(_RegionExtractor):
    """Describe each photo as one region, with the 50 features of :class:`RegionBags`.

    The single-instance baselines CCCL and DKT use these. Size is always 1, and shape depends only
    on the proportions of the frame.

    Parameters
    ----------
    $extractor_parameters

    Examples
    --------
    >>> from skimage import data
    >>> WholePhotoFeatures().transform([data.coffee(), data.camera()]).shape
    (2, 50)
    """

    def _describe(self, pixels: Array) -> Array:
        luv, energy = _colour_and_texture(pixels)
        return _describe_regions(pixels, luv, energy, np.zeros(energy.shape[:2], int))[0]


@param.estimator_class
class GlobalFeatures(PhotoExtractor):
    """Describe each photo by colour moments, wavelet texture and edge directions.

    - Columns 0 to 224: on a 5 × 5 grid, the mean, standard deviation and cube root of the third
      moment of L*, a* and b*.
    - Columns 225 to 352: the mean and standard deviation of the absolute coefficients in the 12
      bands of a three-level wavelet pyramid, and in the 52 bands of a wavelet tree.
    - Columns 353 to 425: the share of Canny edge pixels in each of 72 gradient directions, then
      the share of pixels on no edge.

    The paper follows this with :class:`EnergyPCA`.

    Parameters
    ----------
    $extractor_parameters

    Examples
    --------
    >>> from skimage import data
    >>> GlobalFeatures().transform([data.coffee(), data.camera()]).shape
    (2, 426)
    """

    def _describe(self, pixels: Array) -> Array:
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        lab = cv2.cvtColor(pixels / np.float32(255), cv2.COLOR_RGB2Lab)
        moments = _colour_moments(lab, grid_cells(pixels, _GRID)).ravel()
        parts = moments, _wavelet_texture(grey), _edge_directions(grey)
        return np.concatenate(parts, dtype=np.float32)


def _colour_moments(channels: Array, groups: Array) -> Array:
    """Return, per group of pixels and channel: mean, deviation, cube root of the third moment."""
    groups = groups.ravel()
    values, sizes = channels.reshape(len(groups), -1).astype(float), np.bincount(groups)[:, None]
    # A product with this matrix sums every channel over each group, in one pass.
    members = sparse.csc_array((np.ones(len(groups)), groups, np.arange(len(groups) + 1)))
    mean = members @ values / sizes
    values -= mean.take(groups, axis=0)
    squares = values * values
    second, third = members @ squares / sizes, members @ (squares * values) / sizes
    return np.dstack([mean, np.sqrt(second), np.cbrt(third)]).reshape(len(sizes), -1)


def _relative_inertia(mask: Array) -> Array:
    """Return the normalised inertia of orders 1 to 3 over a disc's, the least there can be."""
    rows, columns = np.nonzero(mask)
    # A block is a square and not a point, which adds 1/6 to its mean squared distance.
    distances = np.sqrt((rows - rows.mean()) ** 2 + (columns - columns.mean()) ** 2 + 1 / 6)
    orders = np.arange(1, 4)
    inertia = (distances ** orders[:, None]).sum(axis=1) / len(rows) ** (1 + orders / 2)
    return inertia * (orders + 2) * np.pi ** (orders / 2) / 2


def _colour_and_texture(pixels: Array) -> tuple[Array, Array]:
    """Return L*u*v*, and each block's mean squared Daubechies-4 detail: 3 bands at 3 levels."""
    luv = cv2.cvtColor(pixels / np.float32(255), cv2.COLOR_RGB2Luv)
    _, *levels = pywt.wavedec2(luv[..., 0].astype(float), "db2", "periodization", 3)
    coarse, middle, fine = (np.dstack(bands) ** 2 for bands in levels)
    return luv, np.dstack([_block_means(fine, 2), middle, coarse.repeat(2, 0).repeat(2, 1)])


def _to_pixels(blocks: Array) -> Array:
    return blocks.repeat(_BLOCK, 0).repeat(_BLOCK, 1)


def _colour_bins(pixels: Array) -> Array:
    hue, saturation, value = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV))
    # OpenCV halves the hue, so a bin spans 15 units. The first is centred on red.
    coloured = _N_GREYS + 2 * ((hue + 7) // 15 % _N_HUES) + (value >= 144)
    return np.where((saturation < 40) | (value < 40), value // (256 // _N_GREYS), coloured)


def _describe_regions(pixels: Array, luv: Array, energy: Array, blocks: Array) -> Array:
    regions = _to_pixels(blocks)
    masks = [blocks == region for region in range(blocks.max() + 1)]
    pairs = (regions * _N_COLOURS + _colour_bins(pixels)).ravel()
    counts = np.bincount(pairs, minlength=len(masks) * _N_COLOURS).reshape(len(masks), -1)
    sizes = counts.sum(axis=1)
    colour = np.sqrt(counts / sizes[:, None]), _colour_moments(luv, regions)
    texture = np.log1p(np.sqrt([energy[mask].mean(axis=0) for mask in masks]))
    shape = np.log([_relative_inertia(mask) for mask in masks])
    return np.column_stack([*colour, sizes / regions.size, texture, shape]).astype(np.float32)


def _block_means(values: Array, side: int) -> Array:
    """Average an array of shape (height, width, channels) over squares."""
    rows: Any = sum(values[offset::side] for offset in range(side))
    squares: Any = sum(rows[:, offset::side] for offset in range(side))
    return squares / side**2


def _segment(luv: Array, energy: Array) -> Array:
    """Number each block's region, the largest first. Position is ignored (Chen and Wang, 2004)."""
    blocks = np.dstack([_block_means(luv, _BLOCK), np.sqrt(energy[..., :3])]).astype(np.float64)
    points = blocks.reshape(-1, blocks.shape[2])
    labels, errors = np.zeros(len(points), int), ((points - points.mean(axis=0)) ** 2).sum(axis=1)
    for n_regions in range(2, _MAX_REGIONS + 1):
        distortion = errors.mean()
        if distortion < (_SMALL_DISTORTION if n_regions > 2 else 1e-3):
            break
        labels, errors = _k_means(points, _split_worst(points, labels, errors))
        if distortion - errors.mean() < _SMALL_DECREASE:
            break
    by_size = np.argsort(-np.bincount(labels), kind="stable")
    return np.argsort(by_size)[labels].reshape(blocks.shape[:2])


def _split_worst(points: Array, labels: Array, errors: Array) -> Array:
    """Cut the most scattered cluster across its main axis: a start that needs no random draw."""
    members = np.flatnonzero(labels == np.bincount(labels, errors).argmax())
    centred = points[members] - points[members].mean(axis=0)
    axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    split = labels.copy()
    split[members[centred @ axis > 0]] = labels.max() + 1
    return split


def _k_means(points: Array, labels: Array) -> tuple[Array, Array]:
    columns = points.T.copy()  # or bincount would copy each one in every round
    for _ in range(12):
        sizes = np.bincount(labels)
        sums = np.column_stack([np.bincount(labels, column) for column in columns])
        previous = labels
        labels, distances = vq(points, sums[sizes > 0] / sizes[sizes > 0, None], check_finite=False)
        if np.array_equal(labels, previous):
            break
    return labels, distances**2


def canny_edges(grey: Array) -> tuple[Array, Array]:
    """Return the mask of edge pixels, and the gradient's direction at each in degrees."""
    smooth = cv2.GaussianBlur(grey, (5, 5), 1.0)
    across, down = cv2.Sobel(smooth, cv2.CV_16S, 1, 0), cv2.Sobel(smooth, cv2.CV_16S, 0, 1)
    edges = cv2.Canny(across, down, 40, 100, L2gradient=True) > 0
    return edges, np.degrees(np.arctan2(down[edges], across[edges], dtype=np.float64))


def _wavelet_texture(grey: Array) -> Array:
    pyramid, tree = [], []
    parents = grey[None] / 255
    for _ in range(3):
        low, details = pywt.dwt2(parents, "db8", "periodization")
        bands = np.stack([low, *details], axis=1)
        magnitudes = np.abs(bands)
        statistics = np.dstack([magnitudes.mean(axis=(2, 3)), magnitudes.std(axis=(2, 3))])
        pyramid.append(statistics[0].ravel())
        tree.append(statistics.ravel())
        parents = bands[:, :3].reshape(-1, *bands.shape[2:])  # The tree does not split HH.
    return np.concatenate(pyramid + tree)


def _edge_directions(grey: Array) -> Array:
    edges, angles = canny_edges(grey)
    # Bins are centred on multiples of 5°, so that level and upright edges lie on no boundary.
    bins = np.rint(angles * _N_DIRECTIONS / 360).astype(int) % _N_DIRECTIONS
    shares = np.bincount(bins, minlength=_N_DIRECTIONS) / max(len(bins), 1)
    return np.append(shares, 1 - edges.mean())

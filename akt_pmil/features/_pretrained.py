"""Features from a pretrained network. Only this module uses PyTorch."""

from functools import lru_cache
from math import isqrt
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image
from sklearn.utils._param_validation import Interval

from akt_pmil._system import require
from akt_pmil.bags import Array
from akt_pmil.features._extractor import PhotoExtractor, stamp
from akt_pmil.features._photo import Photo, load_photo

DEFAULT_MODEL = "facebook/dinov2-small"


class PretrainedFeatures(PhotoExtractor):
    """Describe photos with a pretrained vision model. Needs the ``deep`` extra.

    The whole photo is scaled to a square, so nothing is cropped away. Its vector is the model's
    class token or, if it has none, the mean over its patches. PyTorch uses every core. No code
    from the model's repository is run.

    Parameters
    ----------
    model : str or Path, default="facebook/dinov2-small"
        A name on the Hugging Face hub, or a folder, of a vision model that ``transformers`` loads.
    grid : int, default=None
        If given, each photo becomes a bag: its patches, averaged over ``grid × grid`` cells.
    size : int, default=224
        The side of the square, in pixels. Some models accept only the size they were trained on.
    cache : bool, default=True
        Keep the features of files in the cache folder, until the file or the model's folder
        changes. A hub model is known by its name alone.
    verbose : bool, default=False
        Show a progress bar.

    Examples
    --------
    >>> PretrainedFeatures(grid=4).transform(["dog.jpg"])[0].shape  # doctest: +SKIP
    (16, 384)
    """

    _parameter_constraints: ClassVar = {
        **PhotoExtractor._parameter_constraints,
        "model": [str, Path],
        "grid": [Interval(Integral, 1, 64, closed="both"), None],
    }
    n_jobs = 1

    def __init__(
        self,
        model: str | Path = DEFAULT_MODEL,
        *,
        grid: int | None = None,
        size: int = 224,
        cache: bool = True,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.grid = grid
        self.size = size
        self.cache = cache
        self.verbose = verbose

    def regions(self, photo: Photo) -> Array:
        """Map the cells of one photo.

        Parameters
        ----------
        photo : path or pixel array
            Anything that :func:`load_photo` reads.

        Returns
        -------
        ndarray of int of shape (height, width)
            For each pixel of ``load_photo(photo)``, its cell's row in the bag.
        """
        grid = self.grid or 1
        rows, columns = (np.arange(side) * grid // side for side in load_photo(photo).shape[:2])
        return rows[:, None] * grid + columns

    def _recipe(self) -> str:
        return f"{super()._recipe()} {self.grid} {self.model} {self._model_files()}"

    def _model_files(self) -> tuple[Any, ...]:
        return tuple(stamp(path) for path in sorted(Path(self.model).glob("*")) if path.is_file())

    def _load(self, photo: Photo) -> Array:
        image = Image.fromarray(load_photo(photo, 2 * self.size, step=1))
        return np.array(image.resize((self.size, self.size), Image.Resampling.BICUBIC))

    def _describe(self, pixels: Array) -> Array:
        torch = require("torch", "deep")
        network, mean, spread = _load_model(str(self.model), self._model_files())
        batch = torch.from_numpy((pixels / 255 - mean) / spread).float().permute(2, 0, 1)[None]
        with torch.inference_mode():
            states = network(pixel_values=batch).last_hidden_state[0]
        if states.ndim == 3:  # A convolutional network gives (channels, height, width).
            patches, vector = states, states.mean(dim=(1, 2))
        else:  # A transformer gives its class and register tokens, then a square of patches.
            side = isqrt(len(states))
            patches = states[-(side**2) :].T.reshape(-1, side, side)
            vector = states[0] if len(states) > side**2 else states.mean(dim=0)
        if self.grid is None:
            return vector.numpy()
        return torch.nn.functional.adaptive_avg_pool2d(patches, self.grid).flatten(1).T.numpy()


@lru_cache(maxsize=1)
def _load_model(name: str, _files: tuple[Any, ...]) -> tuple[Any, Array, Array]:
    """Return the network and the colour statistics it expects; changed files load it anew."""
    transformers = require("transformers", "deep")
    try:
        settings, _ = transformers.ImageProcessingMixin.get_image_processor_dict(name)
        network = transformers.AutoModel.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise OSError(f"cannot load the vision model {name}: {reason}") from None
    # A model of both text and pictures, such as CLIP, holds its vision half under this name.
    network = getattr(network, "vision_model", network).float().eval()
    return network, np.array(settings.get("image_mean", 0)), np.array(settings.get("image_std", 1))

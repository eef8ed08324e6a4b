"""Features from a pretrained network. Only this module uses PyTorch."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from math import isqrt
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image
from sklearn.utils._param_validation import Interval, StrOptions

from akt_pmil._system import require
from akt_pmil.bags import Array
from akt_pmil.features._cache import stamp
from akt_pmil.features._extractor import PhotoExtractor
from akt_pmil.features._photo import Photo, load_photo

DEFAULT_MODEL = "facebook/dinov2-small"
DEFAULT_TEXT_MODEL = "google/siglip-base-patch16-224"
# Larger batches outgrow the processor's cache, and are slower again.
_PIXELS_PER_BATCH = 4 * 224**2


class PretrainedFeatures(PhotoExtractor):
    """Describe photos with a pretrained vision model. Needs the ``deep`` extra.

    The whole photo is scaled to a square, so nothing is cropped away. PyTorch uses every core. No
    code from the model's repository is run.

    Parameters
    ----------
    model : str or Path, default="facebook/dinov2-small"
        A name on the Hugging Face hub, or a folder, of a vision model that ``transformers`` loads.
    grid : int, default=None
        If given, each photo becomes a bag: its patches, averaged over ``grid × grid`` cells.
    pooling : {"class", "class+mean", "text"}, default="class"
        A photo's vector, without ``grid``. "class" is the class token or, if the model has none,
        the mean over its patches. "class+mean" joins the two, and learns better from few examples.
        "text" is for a model of pictures and text, such as SigLIP or CLIP: a unit vector to compare
        with those of :meth:`transform_text`.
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
        "pooling": [StrOptions({"class", "class+mean", "text"})],
    }
    n_jobs = 1
    pooling = "class"  # For pickles from before the parameter.

    def __init__(
        self,
        model: str | Path = DEFAULT_MODEL,
        *,
        grid: int | None = None,
        pooling: str = "class",
        size: int = 224,
        cache: bool = True,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.grid = grid
        self.pooling = pooling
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

    def transform_text(self, texts: Iterable[str]) -> Array:
        """Describe texts, for a model of pictures and text with ``pooling="text"``.

        Parameters
        ----------
        texts : sequence of str
            Words such as "a bear in the snow". The model reads only their first 50 or so.

        Returns
        -------
        ndarray of shape (n_texts, n_features)
            Unit vectors. The product with a photo's vector is greater the better the text fits it.
        """
        if isinstance(texts, str):
            raise ValueError("expected several texts: use [text] for one")
        torch, name = require("torch", "deep"), str(self.model)
        check_reads_text(name)
        if self.pooling != "text":
            raise ValueError('only photos described with pooling="text" can be compared with text')
        network = _load_model(name, self._model_files())[0]
        with _loading(name):
            tokenizer = require("transformers", "deep").AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
        # SigLIP was trained on texts padded to its full length, and needs them so.
        length = network.config.text_config.max_position_embeddings
        tokens = tokenizer(
            list(texts),
            padding="max_length",
            max_length=length,
            truncation=True,
            return_tensors="pt",
        )
        with torch.inference_mode():
            vectors = _unit_vectors(network.get_text_features(input_ids=tokens["input_ids"]))
        return vectors.astype(np.float64)

    def _recipe(self) -> str:
        if self.grid is not None and self.pooling != "class":
            raise ValueError(f"grid gives a bag and pooling={self.pooling!r} a vector: choose one")
        recipe = f"{super()._recipe()} {self.grid} {self.model} {self._model_files()}"
        return recipe if self.pooling == "class" else f"{recipe} {self.pooling}"

    def _model_files(self) -> tuple[Any, ...]:
        return tuple(stamp(path) for path in sorted(Path(self.model).glob("*")) if path.is_file())

    def _load(self, photo: Photo) -> Array:
        image = Image.fromarray(load_photo(photo, 2 * self.size, step=1))
        return np.array(image.resize((self.size, self.size), Image.Resampling.BICUBIC))

    def _batch_size(self) -> int:
        return max(1, _PIXELS_PER_BATCH // self.size**2)

    def _describe_batch(self, batch: list[Array]) -> Array:
        torch = require("torch", "deep")
        if self.pooling == "text":
            check_reads_text(str(self.model))
        network, mean, spread = _load_model(str(self.model), self._model_files())
        pixels = torch.from_numpy((np.stack(batch) / 255 - mean) / spread).float()
        pixels = pixels.permute(0, 3, 1, 2)
        try:
            with torch.inference_mode():
                if self.pooling == "text":
                    return _unit_vectors(network.get_image_features(pixel_values=pixels))
                # A model of both pictures and text holds its vision half under this name.
                vision = getattr(network, "vision_model", network)
                return self._pool(vision(pixel_values=pixels).last_hidden_state).numpy()
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(
                f"{self.model} cannot describe photos of {self.size} pixels: {_reason(error)}"
            ) from None

    def _pool(self, states: Any) -> Any:
        """Turn the last layer's output into a vector or a bag for each photo."""
        torch = require("torch", "deep")
        if states.ndim == 4:  # A convolutional network gives (photos, channels, height, width).
            patches, has_class_token = states, False
        else:  # A transformer gives its class and register tokens, then a square of patches.
            side = isqrt(states.shape[1])
            patches = states[:, -(side**2) :].mT.unflatten(2, (side, side))
            has_class_token = states.shape[1] > side**2
        if self.grid is not None:
            return torch.nn.functional.adaptive_avg_pool2d(patches, self.grid).flatten(2).mT
        mean_patch = patches.mean(dim=(2, 3))
        vectors = states[:, 0] if has_class_token else mean_patch
        return torch.cat([vectors, mean_patch], dim=1) if self.pooling == "class+mean" else vectors


def model_config(name: str) -> dict[str, Any]:
    """Read a model's configuration without importing PyTorch, which takes seconds."""
    with _loading(name):
        if Path(name).is_dir():
            file = Path(name, "config.json")
        else:
            hub = require("huggingface_hub", "deep")
            cached = hub.try_to_load_from_cache(name, "config.json")
            file = Path(
                cached if isinstance(cached, str) else hub.hf_hub_download(name, "config.json")
            )
        return json.loads(file.read_bytes())


def check_reads_text(name: str) -> None:
    if "text_config" not in model_config(name):
        raise ValueError(
            f"{name} has no text half: use a model of pictures and text, such as "
            f"{DEFAULT_TEXT_MODEL}"
        )


def _unit_vectors(output: Any) -> Array:
    vectors = getattr(output, "pooler_output", output)  # Before version 5, the tensor itself.
    return (vectors / vectors.norm(dim=1, keepdim=True)).numpy()


def _reason(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, TypeError, ValueError) as error:
        raise OSError(f"cannot load the vision model {name}: {_reason(error)}") from None


@lru_cache(maxsize=1)
def _load_model(name: str, _files: tuple[Any, ...]) -> tuple[Any, Array, Array]:
    """Return the network and the colour statistics it expects; changed files load it anew."""
    transformers = require("transformers", "deep")
    with _loading(name):
        settings, _ = transformers.ImageProcessingMixin.get_image_processor_dict(name)
        network = transformers.AutoModel.from_pretrained(name, trust_remote_code=False)
    mean, spread = settings.get("image_mean", 0), settings.get("image_std", 1)
    return network.float().eval(), np.array(mean), np.array(spread)

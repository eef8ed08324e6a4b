"""Features from a pretrained network. Only this module uses PyTorch."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import field
from functools import lru_cache
from inspect import signature
from math import isqrt
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import Image

from akt_pmil import _parameters as param
from akt_pmil._sklearn import Interval, StrOptions
from akt_pmil._system import require
from akt_pmil.bags import Array
from akt_pmil.features._extractor import PhotoExtractor, PhotoSize, stamp
from akt_pmil.features._photo import Photo, grid_cells, load_photo

DEFAULT_MODEL = "facebook/dinov2-small"
DEFAULT_TEXT_MODEL = "google/siglip-base-patch16-224"
# The commits of the default models on the hub. The cache keys of these two name no commit, so a
# new pin needs a new FEATURES_VERSION and cache folder.
_PINNED = {
    DEFAULT_MODEL: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    DEFAULT_TEXT_MODEL: "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
}
_MAX_EXTRA_TOKENS = 8  # the class, distillation and register tokens that precede the patches
# Larger batches outgrow the processor's cache, and are slower again.
_PIXELS_PER_BATCH = 4 * 224**2
# The two ways in which transformers names a package that a model needs, such as timm.
_MISSING_PACKAGE = re.compile(r"(?:requires the(?= \w+ library)|optional dependencies:) (\w+)")


@param.estimator_class
class PretrainedFeatures(PhotoExtractor):
    """Describe photos with a pretrained vision model. Needs the ``deep`` extra.

    The whole photo is scaled to a square, so nothing is cropped away, and the model's own processor
    prepares its colours. A model is refused unless it gives a square grid of patches, in their
    order. PyTorch uses every core. No code from the model's repository is run.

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
    cache, verbose : optional
        As in :class:`RegionBags`. The cache also notices when the model changes.

    Examples
    --------
    >>> PretrainedFeatures(grid=4).transform(["dog.jpg"])[0].shape  # doctest: +SKIP
    (16, 384)
    """

    model: Annotated[str | Path, str, Path] = field(default=DEFAULT_MODEL, kw_only=False)
    grid: Annotated[int | None, Interval(Integral, 1, 64, closed="both"), None] = None
    pooling: Annotated[str, StrOptions({"class", "class+mean", "text"})] = "class"
    size: PhotoSize = 224

    n_jobs: int | None = field(default=1, init=False)

    def regions(self, photo: Photo) -> Array:
        """Return, for each pixel of ``load_photo(photo)``, its cell's row in the bag.

        $takes_photo
        """
        return grid_cells(load_photo(photo), self.grid or 1)

    def transform_text(self, texts: Iterable[str]) -> Array:
        """Return a unit vector for each text, whose product with a photo's says how well it fits.

        Parameters
        ----------
        texts : sequence of str
            Words such as "a bear in the snow". The model reads only their first 50 or so.
            It must be a model of pictures and text, with ``pooling="text"``.
        """
        if isinstance(texts, str):
            raise ValueError("expected several texts: use [text] for one")
        _check_reads_text(name := str(self.model))
        if self.pooling != "text":
            raise ValueError('only photos described with pooling="text" can be compared with text')
        torch, (network, _) = require("torch", "deep"), _load_network(name, _version(name))
        tokenizer = _load_part("AutoTokenizer", name)
        with _refusing(f"{name} cannot describe texts"), torch.inference_mode():
            # SigLIP was trained on texts padded to its full length, and needs them so.
            limits = network.config.text_config.max_position_embeddings, tokenizer.model_max_length
            padding = {"padding": "max_length", "max_length": min(limits), "truncation": True}
            tokens = tokenizer(list(texts), return_tensors="pt", **padding)
            return _unit_vectors(network.get_text_features(**tokens)).astype(np.float64)

    def _recipe(self) -> str:
        if self.grid is not None and self.pooling != "class":
            raise ValueError(f"grid gives a bag and pooling={self.pooling!r} a vector: choose one")
        version = _version(str(self.model))
        return f"{super()._recipe()} {self.grid} {self.model} {version} {self.pooling}"

    def _load(self, photo: Photo) -> Array:
        image = Image.fromarray(load_photo(photo, 2 * self.size, step=1))
        return np.array(image.resize((self.size, self.size), Image.Resampling.BICUBIC))

    def _batch_size(self) -> int:
        return max(1, _PIXELS_PER_BATCH // self.size**2)

    def _describe_batch(self, batch: list[Array]) -> Array:
        torch, name = require("torch", "deep"), str(self.model)
        if self.pooling == "text":
            _check_reads_text(name)
        network, processor = _load_network(name, _version(name))
        # A model of both pictures and text holds its vision half under this name.
        vision = getattr(network, "vision_model", network)
        failure = f"{name} cannot describe photos of {self.size} pixels"
        with _refusing(failure), torch.inference_mode():
            inputs = processor(batch, do_resize=False, do_center_crop=False, return_tensors="pt")
            can_resize = "interpolate_pos_encoding" in signature(vision.forward).parameters
            if can_resize and getattr(vision.config, "image_size", self.size) != self.size:
                inputs["interpolate_pos_encoding"] = True
            if self.pooling == "text":
                return _unit_vectors(network.get_image_features(**inputs))
            output = vision(**inputs)
            if "ids_restore" in output:
                raise ValueError("it is a masked autoencoder, which shuffles and hides patches")
            return self._pool(output.last_hidden_state, vision.config).numpy()

    def _pool(self, states: Any, config: Any) -> Any:
        """Turn the last layer's output into a vector or a bag for each photo."""
        torch = require("torch", "deep")
        patches, n_extra = states, 0  # as a convolutional network gives them, channels first
        if states.ndim == 3:  # A transformer gives its extra tokens, then a square of patches.
            patch_size = np.min(getattr(config, "patch_size", 1))
            side = min(isqrt(states.shape[1]), self.size // int(patch_size))
            n_extra = states.shape[1] - side**2
            patches = states[:, n_extra:].mT.unflatten(2, (side, side))
        if patches.ndim != 4 or patches.shape[2] != patches.shape[3] or n_extra > _MAX_EXTRA_TOKENS:
            raise ValueError(f"its output of shape {tuple(states[0].shape)} is no grid of patches")
        if self.grid is not None:
            return torch.nn.functional.adaptive_avg_pool2d(patches, self.grid).flatten(2).mT
        mean_patch = patches.mean(dim=(2, 3))
        vectors = states[:, 0] if n_extra else mean_patch
        return torch.cat([vectors, mean_patch], dim=1) if self.pooling == "class+mean" else vectors


def _config_file(name: str) -> Path:
    """Find a model's configuration, and ask the hub only if it has never been downloaded."""
    if Path(name).is_dir():
        return Path(name, "config.json")
    hub, revision = require("huggingface_hub", "deep"), _PINNED.get(name)
    with _refusing(f"cannot load the vision model {name}", OSError):
        cached = hub.try_to_load_from_cache(name, "config.json", revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return Path(hub.hf_hub_download(name, "config.json", revision=revision))


def _version(name: str) -> tuple[Any, ...]:
    """Identify a model as it is now, so that no other version's cached vectors are used."""
    if Path(name).is_dir():
        return tuple(stamp(path) for path in sorted(Path(name).iterdir()) if path.is_file())
    # The hub's client keeps a model's files in a folder that is named after their commit.
    return () if name in _PINNED else (_config_file(name).parent.name,)


def model_config(name: str) -> dict[str, Any]:
    """Read a model's configuration without importing PyTorch, which takes seconds."""
    file = _config_file(name)
    with _refusing(f"cannot load the vision model {name}", OSError):
        return json.loads(file.read_bytes())


def _check_reads_text(name: str) -> None:
    if "text_config" not in model_config(name):
        advice = f"use a model of pictures and text, such as {DEFAULT_TEXT_MODEL}"
        raise ValueError(f"{name} has no text half: {advice}")


def _unit_vectors(output: Any) -> Array:
    vectors = getattr(output, "pooler_output", output)  # Before version 5, the tensor itself.
    if vectors.ndim != 2:
        raise ValueError("it does not give one vector for each photo and text")
    return (vectors / vectors.norm(dim=1, keepdim=True)).numpy()


@contextmanager
def _refusing(message: str, kind: type[Exception] = ValueError) -> Iterator[None]:
    """Turn whatever a model or its loader raises into one line that begins with the message."""
    try:
        yield
    except Exception as error:  # They raise a dozen unrelated types.
        reason = str(error).strip().partition("\n")[0]
        if missing := _MISSING_PACKAGE.search(reason):
            reason = f"it needs {missing[1].lower()}: run `pip install {missing[1].lower()}`"
        raise kind(f"{message}: {reason}") from None


def _load_part(auto_class: str, name: str, **options: Any) -> Any:
    """Load a network, processor or tokenizer from the disk, or else download it."""
    transformers = require("transformers", "deep")

    def load(source: str, **revision: str) -> Any:
        loader = getattr(transformers, auto_class)
        part = loader.from_pretrained(source, trust_remote_code=False, **revision, **options)
        # A tokenizer whose files are missing loads without complaint, and knows no word.
        if auto_class == "AutoTokenizer" and len(part) <= len(part.all_special_tokens):
            raise OSError("its tokenizer's files are missing")
        return part

    folder, log = _config_file(name).parent, transformers.utils.logging
    with _refusing(f"cannot load the vision model {name}", OSError), ExitStack() as restore:
        # Hold back the loader's advice to programmers, and its progress bars except on a terminal.
        restore.callback(log.set_verbosity, log.get_verbosity())
        log.set_verbosity_error()
        if log.is_progress_bar_enabled() and not sys.stderr.isatty():
            restore.callback(log.enable_progress_bar)
            log.disable_progress_bar()
        try:
            return load(str(folder))
        except Exception:  # A file that is not yet downloaded raises one of several types.
            if Path(name).is_dir():
                raise
            return load(name, revision=folder.name)


@lru_cache(maxsize=1)
def _load_network(name: str, _version: tuple[Any, ...]) -> tuple[Any, Any]:
    """Return the network and its image processor. Another version loads them anew."""
    processor = _load_part("AutoImageProcessor", name)
    network, report = _load_part("AutoModel", name, output_loading_info=True)
    # Weights that the files lack are drawn at random. Classifiers lack a pooler, which is not used.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler")):
        raise ValueError(f"{name} cannot describe photos: its files lack the weights {missing[0]}")
    return network.float().eval(), processor

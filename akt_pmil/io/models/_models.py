"""Saved models."""

import json
import zlib
from importlib.metadata import version
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from akt_pmil._base import class_probabilities, positive_sign
from akt_pmil.bags import Array
from akt_pmil.io.formats._archive import read_archive, write_archive
from akt_pmil.io.models._codec import Encoder, cannot_save, decode
from akt_pmil.io.models._migrations import sort_classes
from akt_pmil.io.tables._table import PathLike
from akt_pmil.preprocessing import BagPipeline

_KIND, _VERSION = "model", 2
_MAX_CONTAINERS = 2_000_000  # lists and objects in the JSON, each of which takes about 100 bytes
_MAX_EXPANSION = 100  # times the file's size, when it is unpacked
_DAMAGE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def save_model(model: Any, path: PathLike) -> None:
    """Save a fitted model as plain arrays and JSON in one file, with a format version.

    The file is written whole or not at all. It holds the model's parameters, ``sources`` among
    them, and what it learnt, which for a kernel method includes training instances.

    Parameters
    ----------
    model : estimator
        Any fitted estimator or transformer of this package, or a ``Pipeline`` of them. It may
        contain scikit-learn's usual transformers, as a :class:`BagTransformer` does.
    path : str or path
        Where to write. The file is an ``.npz`` archive, whatever its name.

    Examples
    --------
    >>> import tempfile
    >>> from akt_pmil import BagScaler
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_model(BagScaler().fit([[[1.0], [3.0]]]), f"{folder}/scaler.npz")
    ...     load_model(f"{folder}/scaler.npz").mean_
    array([2.])
    """
    if isinstance(model, CommandPipeline):
        write_model(path, Pipeline(model.steps), getattr(model, "notes_", {}))
    else:
        write_model(path, model, {})


def load_model(path: PathLike) -> Any:
    """Load a model from :func:`save_model` or ``akt-pmil fit``, without running code from it.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    estimator
        The fitted model. That of ``akt-pmil fit`` is a pipeline: a scaler, then the classifier.
        It has ``predict_proba`` and ``score_instances`` wherever ``akt-pmil predict`` gives them.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or has a newer format than this release reads.
    """
    model = read_model(path)[0]
    sort_classes(model)
    return model


def write_model(path: PathLike, model: Any, notes: dict[str, Any]) -> None:
    """Save a model with notes, in JSON's types, on how its input was read."""
    if not isinstance(model, BaseEstimator):
        raise ValueError(f"save_model(model, path) needs an estimator, not {type(model).__name__}")
    encode = Encoder()
    content = {"written_by": version("akt-pmil"), "model": encode(model), "notes": notes}
    if "object" not in content["model"]:
        raise cannot_save(model)
    check_is_fitted(model)
    content["checksums"] = {name: _checksum(array) for name, array in encode.arrays.items()}
    text = json.dumps(content).encode()
    _check_json_size(text, "the model")
    write_archive(path, _KIND, _VERSION, {"json": np.frombuffer(text, np.uint8), **encode.arrays})


def read_model(path: PathLike) -> tuple[Any, dict[str, Any]]:
    arrays = read_archive(path, _KIND, _VERSION, max_expansion=_MAX_EXPANSION)
    text = arrays["json"].tobytes() if "json" in arrays else b""
    _check_json_size(text, path)
    try:
        content = json.loads(text)
        for name, checksum in content.get("checksums", {}).items():
            if _checksum(arrays[name]) != checksum:
                raise ValueError(f"{name} has changed since it was saved")
        model, notes = decode(content["model"], arrays), dict(content["notes"])
        check_is_fitted(model)
        if notes and type(model) is Pipeline:
            model = CommandPipeline.of(model, notes)
    except _DAMAGE as error:
        fault = "is damaged, or needs a newer release of akt-pmil"
        raise ValueError(f"{path} {fault} ({error})") from None
    return model, notes


def _checksum(array: Array) -> int:
    """Tie an array to the JSON. The archive's own checksums pass a file that was packed again."""
    return zlib.crc32(array.tobytes(), zlib.crc32(f"{array.dtype.str} {array.shape}".encode()))


def _check_json_size(text: bytes, what: PathLike) -> None:
    if (count := text.count(b"[") + text.count(b"{")) > _MAX_CONTAINERS:
        raise ValueError(
            f"{what} holds {count:,} lists and objects, and the limit of a model file is "
            f"{_MAX_CONTAINERS:,}"
        )


class CommandPipeline(BagPipeline):
    """A pipeline with the ``notes_`` of its file, among them any sigmoids of its scores."""

    notes_: dict[str, Any]

    @classmethod
    def of(cls, pipeline: Pipeline, notes: dict[str, Any]) -> Self:
        if (sigmoids := notes.get("calibration")) is not None:
            values, classifier = np.array(sigmoids, dtype=object), pipeline[-1]
            n_classes = len(classifier.classes_)
            shape = 1 if n_classes == 2 and not classifier.multilabel_ else n_classes, 2
            if values.shape != shape or not all(isinstance(x, float) for x in values.flat):
                raise ValueError("its calibration does not fit its classes")
        model = cls(pipeline.steps)
        model.notes_ = notes
        return model

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit again, which outdates the calibration. Any sources have been scaled already."""
        self.notes_ = {}
        return Pipeline.fit(self, X, y, **params)

    @available_if(lambda self: self._sigmoids() or hasattr(self[-1], "predict_proba"))
    def predict_proba(self, X: Any, **params: Any) -> Array:
        """Give the probability of each class, or of each label."""
        if not self._sigmoids():
            return super().predict_proba(X, **params)
        slopes, intercepts = np.transpose(self._sigmoids())
        # Each sigmoid was fitted to the score of the positive class.
        log_odds = self.decision_function(X) * slopes + positive_sign(self[-1]) * intercepts
        return class_probabilities(log_odds, self[-1].multilabel_)

    def _sigmoids(self) -> Any:
        return getattr(self, "notes_", {}).get("calibration")

"""A pipeline that also transforms a transfer method's sources, and scores instances."""

from collections import UserDict
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import pandas as pd
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from akt_pmil.bags import Array
from akt_pmil.transfer import PreparedSources


class BagPipeline(Pipeline):
    """A scikit-learn ``Pipeline`` for bags.

    Give the last step its ``sources`` untransformed, like the target bags. Each fit learns the
    transformers on the target bags, then passes the sources through them.
    ``BagPipeline(pipeline.steps)`` gives a fitted ``Pipeline`` the method ``score_instances``.

    Parameters
    ----------
    steps : list of (name, estimator)
        Transformers of bags, then an estimator.
    transform_input, memory, verbose : optional
        As in ``Pipeline``.

    Examples
    --------
    >>> from akt_pmil import BagScaler
    >>> from akt_pmil.baselines import BagMISVM
    >>> bags = [[[0.0], [50.0]], [[40.0], [10.0]], [[0.0], [10.0]], [[-10.0], [5.0]]]
    >>> model = BagPipeline([("scaler", BagScaler()), ("svm", BagMISVM())])
    >>> model.fit(bags, [1, 1, 0, 0]).score_instances([[2.0], [45.0]]) > 0
    array([False,  True])
    """

    _stored: ClassVar[list[str]] = []

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit each step in turn.

        Parameters
        ----------
        X, y, **params : as in ``Pipeline``
            The bags, their labels, and arguments of the steps' ``fit``.
        """
        last = self.steps[-1][1]
        # The transfer method may be inside a search or a calibration.
        parts = [last, *last.get_params().values()] if hasattr(last, "get_params") else []
        given = [(part, getattr(part, "sources", None)) for part in parts]
        given = [pair for pair in given if isinstance(pair[1], Mapping | PreparedSources)]
        try:
            for method, sources in given:
                method.sources = _TransformedSources(sources, self)
            return super().fit(X, y, **params)
        finally:
            for method, sources in given:
                method.sources = sources

    @available_if(lambda self: hasattr(self.steps[-1][1], "score_instances"))
    def score_instances(self, X: Any) -> Array:
        """Transform single instances, and return the last step's ``score_instances`` of them.

        Parameters
        ----------
        X : array-like of shape (n_instances, n_features)
            The instances, such as one bag, as the first step takes them.
        """
        check_is_fitted(self)
        return self.steps[-1][1].score_instances(self._before_last_step([X])[0])

    def _before_last_step(self, bags: Any) -> Any:
        for _, step in self.steps[:-1]:
            if step not in (None, "passthrough"):
                bags = step.transform(bags)
        return bags


def make_bag_pipeline(*steps: Any) -> BagPipeline:
    """Make a :class:`BagPipeline`, naming its steps as scikit-learn's ``make_pipeline`` does.

    Parameters
    ----------
    *steps : estimators
        Transformers of bags, then an estimator.

    Examples
    --------
    >>> from akt_pmil import BagScaler, FewShotMIL
    >>> from akt_pmil.datasets import make_transfer_bags
    >>> target, sources = make_transfer_bags(6, random_state=0)
    >>> model = make_bag_pipeline(BagScaler(), FewShotMIL(sources))  # scales the sources too
    >>> model.fit(target.bags, target.labels).score(target.bags, target.labels)
    1.0
    """
    return BagPipeline(make_pipeline(*steps).steps)


class _TransformedSources(UserDict):
    """Sources that are transformed on first use, by when the pipeline's transformers are fitted."""

    def __init__(self, sources: Any, pipeline: BagPipeline) -> None:
        self._sources, self._pipeline = sources, pipeline

    @cached_property
    def data(self) -> dict[Any, Any]:  # type: ignore[override]
        sources, pairs = self._sources, {}
        if isinstance(sources, PreparedSources):
            sources = _unpack(sources)
        for name, pair in sources.items():
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise ValueError(f"source {name!r} must be a pair (bags, y)")
            try:
                pairs[name] = self._pipeline._before_last_step(pair[0]), pair[1]
            except ValueError as error:
                raise ValueError(f"source {name!r}: {error}") from None
        return pairs

    def __sklearn_clone__(self) -> dict[Any, Any]:
        return dict(self.data)


def _unpack(sources: PreparedSources) -> dict[Any, Any]:
    names = sources.feature_names
    return {
        name: ([bag if names is None else pd.DataFrame(bag, columns=names) for bag in s.bags], s.y)
        for name, s in sources.by_name.items()
    }

"""What every bag classifier shares: checks, labels, and one class against the rest."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from akt_pmil._base._labels import binary_problems, check_labels, check_weights, weigh_classes
from akt_pmil.bags import Array, Bags, check_bags, check_instances

Constraints = dict[str, list[Any]]
CLASS_WEIGHT = [StrOptions({"balanced"}), dict, None]


class BagClassifier(ClassifierMixin, BaseEstimator):
    """Base of the bag classifiers.

    A subclass solves the binary case in ``_fit(bags, y, weights)``, with ``y`` in ±1. It
    defines ``_score_instances(X)``, of which a bag takes the maximum, or ``_score_bags(bags)``,
    or both. With several classes or labels, ``estimators_`` holds one binary model for each.
    """

    _parameter_constraints: ClassVar[Constraints] = {}
    # scikit-learn takes every argument but X and y for metadata unless told otherwise.
    __metadata_request__fit: ClassVar = {"bags": UNUSED}
    __metadata_request__predict: ClassVar = {"bags": UNUSED}
    __metadata_request__decision_function: ClassVar = {"bags": UNUSED}

    def fit(self, bags: Any, y: Any) -> Self:
        """Learn from labelled bags.

        Parameters
        ----------
        bags : sequence of array-like of shape (n_instances, n_features)
            The training bags, which may differ in size.
        y : array-like of shape (n_bags,) or (n_bags, n_labels)
            Class labels, of which the greater of two is positive, or 0/1 for several labels.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._check_and_fit(bags, y, None, None)

    def decision_function(self, bags: Any) -> Array:
        """Score bags; a score above zero predicts the positive class.

        Parameters
        ----------
        bags : sequence of array-like of shape (n_instances, n_features)
            The bags to score.

        Returns
        -------
        ndarray of shape (n_bags,) or (n_bags, n_classes)
            One column for each class or label, unless the problem is binary.
        """
        return self._each("_score_bags", self._check_fitted_bags(bags))

    def predict(self, bags: Any) -> Array:
        """Label bags.

        Parameters
        ----------
        bags : sequence of array-like of shape (n_instances, n_features)
            The bags to label.

        Returns
        -------
        ndarray of shape (n_bags,) or (n_bags, n_labels)
            Labels of the kind that ``fit`` was given.
        """
        scores = self.decision_function(bags)
        if self.multilabel_:
            return (scores > 0).astype(int)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    @available_if(lambda self: hasattr(self, "_score_instances"))
    def score_instances(self, X: Any) -> Array:
        """Score single instances.

        Parameters
        ----------
        X : array-like of shape (n_instances, n_features)
            The instances, such as one bag.

        Returns
        -------
        ndarray of shape (n_instances,) or (n_instances, n_classes)
            Greater scores are stronger evidence for the class.
        """
        check_is_fitted(self)
        return self._each("_score_instances", check_instances(X, self.n_features_in_))

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        raise NotImplementedError

    def _score_bags(self, bags: Bags) -> Array:
        return bags.max(self._score_instances(bags.X))

    def _binary_params(self) -> dict[str, Any]:
        """Return the parameters of the binary models; a hook for work that they can share."""
        return self.get_params(deep=False)

    def _check_and_fit(self, bags: Any, y: Any, sample_weight: Any, class_weight: Any) -> Self:
        self._validate_params()
        packed = check_bags(bags)
        labels = check_labels(y, len(packed))
        weights = check_weights(sample_weight, len(packed))
        if not (kept := weights > 0).all():
            packed, labels, weights = packed.take(kept), labels[kept], weights[kept]
        classes, problems = binary_problems(labels)

        # Fresh models take the fit, so that a failure leaves this one as it was.
        params = self._binary_params()
        models = [type(self)(**params) for _ in problems]
        shared = {"n_features_in_": packed.X.shape[1], "multilabel_": False}
        for model, signs in zip(models, problems, strict=True):
            model.__dict__.update(shared, classes_=np.array([0, 1]))
            model._fit(packed, signs, weigh_classes(class_weight, labels, signs, weights))
            model.__dict__.update(self.get_params(deep=False))
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update(
            vars(models[0]) if len(models) == 1 else {**shared, "estimators_": models}
        )
        self.classes_ = classes
        self.multilabel_ = labels.ndim == 2
        return self

    def _check_fitted_bags(self, bags: Any) -> Bags:
        check_is_fitted(self)
        return check_bags(bags, self.n_features_in_)

    def _each(self, hook: str, argument: Any) -> Array:
        """Call a binary hook on this model, or on each class's model for one column each."""
        if hasattr(self, "estimators_"):
            return np.column_stack([getattr(model, hook)(argument) for model in self.estimators_])
        return getattr(self, hook)(argument)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.classifier_tags.multi_label = True
        return tags


class WeightedBagClassifier(BagClassifier):
    """Base of the bag classifiers whose objective has a cost for each bag."""

    class_weight: Any
    __metadata_request__fit: ClassVar = {"bags": UNUSED}

    def fit(self, bags: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from labelled bags.

        Parameters
        ----------
        bags : sequence of array-like of shape (n_instances, n_features)
            The training bags, which may differ in size.
        y : array-like of shape (n_bags,) or (n_bags, n_labels)
            Class labels, of which the greater of two is positive, or 0/1 for several labels.
        sample_weight : array-like of shape (n_bags,), optional
            Multiplies each bag's loss. Bags of weight zero are left out.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._check_and_fit(bags, y, sample_weight, self.class_weight)

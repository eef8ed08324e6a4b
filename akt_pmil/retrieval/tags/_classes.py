"""Tags that exclude each other, as classes do: finding them, and judging them together.

A photo is of class k with probability proportional to ``exp(w·evidence_k + c_k)``, where ``w ≥ 0``.
It then gets the label l with probability proportional to ::

    (confusion_kl + [k = l] fidelity_k) likeness_l,    likeness_l = exp(resemblance · picture_l)

``picture_l`` is the picture's evidence for class l, so mistakes may favour the classes that a photo
looks like, as people's do. All the parameters take their most probable values under priors.

With weak features, this model can take mistakes between look-alikes for classes that overlap, and
doubt nothing. So the mistakes are also counted, among the photos whose class is clearest, as in
confident learning. Where the model finds far fewer, the count decides.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize
from scipy.sparse.linalg import lsqr
from scipy.special import log_softmax, softmax
from sklearn.preprocessing import normalize

from akt_pmil.bags import Array
from akt_pmil.retrieval.tags._evidence import TagContext, as_evidence, is_learnable, picture_scores

# What makes a group of classes. These were set by hand.
_MAX_OVERLAP = 0.1  # of the overlap that independent tags would have
_MIN_EXPECTED_OVERLAP = 5  # photos; fewer could fail to overlap by chance
_MIN_COVERAGE = 0.75  # of the photos that have any tag
# The features are weak unless this fraction of the photos look most like their likeliest class.
_MIN_AGREEMENT = 0.75
# The count of mistakes. These were set on classical features of the design photos, and simulations.
_CLEAREST = 0.25  # the fraction of the photos among which they are counted
_MIN_FOUND = 2 / 3  # of the counted mistakes; a model that doubts fewer labels is set aside
_MAX_COUNTED = 0.4  # of the labels: weak features make more look wrong
_PRIOR_COUNT = 0.1  # photos, of each class with each label
# The pictures predict the classes if a label raises its class's evidence by this many standard
# deviations, which is an AUC of 0.57, and by two standard errors more.
_MIN_SEPARATION = 0.25

# The settings below were chosen on CIFAR-10N's design images. A spread is the scale of a prior.
_RARITY_POWER = 0.5
_USUAL_WEIGHT, _WEIGHT_SPREAD = 7.0, 2.0  # where the labels cannot tell, classes are distinct
_USUAL_LOG_FIDELITY, _FIDELITY_SPREAD = 2.0, 0.7
# Without these two bounds, the model could call every label noise and explain it by resemblance.
_MAX_RESEMBLANCE, _MIN_LOG_FIDELITY = 0.8, -1.0
_RESEMBLANCE_SPREAD = 0.1
# Student's t, whose heavy tails let one pair of classes be confused far more than the rest.
_CONFUSION_SPREAD, _DEGREES_OF_FREEDOM = 0.7, 4
# Photos for each pair of classes. With fewer, confusions have a tighter prior, or are not fitted.
_MANY_PER_PAIR, _MIN_PER_PAIR = 30, 2
_MAX_VALUES, _MIN_SAMPLE = 200_000, 1000  # set the number of photos that are fitted


def exclusive_groups(tagged: sparse.csr_array) -> list[Array]:
    """Return disjoint groups of columns of which a photo has at most one, with few exceptions.

    Among hundreds of keywords, many never meet. So a group counts only if it covers most of the
    photos, and if independent tags would often have met.
    """
    n_photos, n_tagged = tagged.shape[0], np.count_nonzero(tagged.sum(axis=1))
    counts, free, groups = tagged.sum(axis=0), np.flatnonzero(is_learnable(tagged)), []
    while len(free) > 1:
        group = np.sort(free[_likeliest_group(tagged[:, free].astype(float))])
        covered = counts[group].sum()
        expected_overlap = (covered**2 - (counts[group] ** 2).sum()) / (2 * n_photos)
        if covered < _MIN_COVERAGE * n_tagged or expected_overlap < _MIN_EXPECTED_OVERLAP:
            break
        groups.append(group)
        free = np.setdiff1d(free, group)
    return groups


def _likeliest_group(tagged: sparse.csr_array) -> list[int]:
    """Go through the columns, and keep each that hardly overlaps those already kept."""
    # The columns of a group add up to one. So least squares gives them weights near 1, or near
    # 1/2 beside a second group, and gives other tags weights near 0.
    n_photos, by_tag = tagged.shape[0], tagged.tocsc()
    weights = lsqr(tagged, np.ones(n_photos), damp=3)[0]
    group, is_covered = [], np.zeros(n_photos, dtype=bool)
    for column in np.argsort(-weights.round(4), kind="stable"):
        photos = by_tag.indices[by_tag.indptr[column] : by_tag.indptr[column + 1]]
        by_chance = len(photos) * np.count_nonzero(is_covered) / n_photos
        if np.count_nonzero(is_covered[photos]) <= _MAX_OVERLAP * by_chance:
            group.append(column)
            is_covered[photos] = True
    return group


def class_chances(
    factor: Array, tagged: sparse.csr_array, group: Array
) -> tuple[Array, bool, bool]:
    """Return each photo's chance of each class, and whether the features are weak, or useless."""
    labels = tagged[:, group].T.toarray(order="C")
    unlabelled = ~labels.any(axis=0)
    if unlabelled.any():
        labels = np.vstack([labels, unlabelled])
    # The group's own tags are no evidence: the absence of all but one would give that one away.
    context = TagContext(tagged[:, np.setdiff1d(np.arange(tagged.shape[1]), group)])
    noise = ClassNoise(labels, has_none=unlabelled.any())
    # Scale up the scores of rare classes, which ridge regression shrinks most.
    boost = labels.mean(axis=1, keepdims=True) ** -_RARITY_POWER
    chances = labels / labels.sum(axis=0)
    other_tags = as_evidence(boost * context.scores(chances))
    evidence = np.array([as_evidence(boost * picture_scores(factor, chances)), other_tags])
    is_hidden = not _are_separated(evidence[0], labels)
    predicted = _predict_labels(evidence, labels, noise.sample)
    # Learn the pictures again from the corrected labels, and refit.
    evidence[0] = as_evidence(boost * picture_scores(factor, noise.fit_posterior(evidence)))
    chances = noise.fit_posterior(evidence)
    is_weak = np.mean(predicted.argmax(axis=0) == chances.argmax(axis=0)) < _MIN_AGREEMENT

    counted, error = _count_mistakes(predicted, labels)
    if np.mean((chances * labels).sum(axis=0) < 0.5) < _MIN_FOUND * (counted - error):
        chances, is_weak = _doubt_least_likely(predicted, labels, min(counted, _MAX_COUNTED)), True
    if is_hidden:  # Halve the doubts, so that none is high enough to suggest a change.
        chances = (chances + labels) / 2
    return chances[: len(group)], bool(is_weak or is_hidden), is_hidden


def _are_separated(pictures: Array, labels: Array) -> bool:
    """Say whether labels raise their own class's evidence. Common classes count for more."""
    gaps = pictures.mean(axis=1, where=labels) - pictures.mean(axis=1, where=~labels)
    variances = labels.var(axis=1)
    error = (labels.shape[1] * variances.sum()) ** -0.5
    separation = np.average(gaps, weights=variances)
    return bool(separation > (_MIN_SEPARATION + 2 * error) * pictures.std())


def _predict_labels(evidence: Array, labels: Array, sample: Array) -> Array:
    """Return each label's probability, by a softmax with one weight for each kind of evidence."""
    log_fraction = np.log(labels.mean(axis=1, keepdims=True))
    own_evidence, own_labels = evidence.take(sample, axis=2), labels.take(sample, axis=1)

    def loss(weights: Array) -> float:
        scores = np.tensordot(weights, own_evidence, 1) + log_fraction
        return -log_softmax(scores, axis=0)[own_labels].mean()

    weights = minimize(loss, np.ones(len(evidence)), bounds=Bounds(0, _USUAL_WEIGHT), tol=1e-6).x
    return softmax(np.tensordot(weights, evidence, 1) + log_fraction, axis=0)


def _count_mistakes(predicted: Array, labels: Array) -> tuple[float, float]:
    """Return how often the clearest photos lack their predicted label, and the standard error."""
    confidence = predicted.max(axis=0)
    clearest = np.flatnonzero(confidence >= np.quantile(confidence, 1 - _CLEAREST))
    is_mistake = ~labels[predicted.argmax(axis=0)[clearest], clearest]
    return is_mistake.mean(), is_mistake.std() / np.sqrt(len(clearest))


def _doubt_least_likely(predicted: Array, labels: Array, fraction: float) -> Array:
    """Return the chances of the classes, under which this fraction of the labels is doubtful."""
    # Count the labels of each predicted class, mostly among the photos that show it clearly.
    confidence = predicted.max(axis=0)
    confusion = ((predicted == confidence) * confidence**2) @ labels.T + _PRIOR_COUNT
    chances = predicted * (normalize(confusion, "l1") @ labels)
    chances /= chances.sum(axis=0)
    # Scale the odds of every given label alike, so that the one at the limit has even odds.
    limit = np.quantile((chances * labels).sum(axis=0), fraction)
    chances *= np.where(labels, 1 - limit, limit)
    return chances / chances.sum(axis=0)


class ClassNoise:
    """The model for given labels, of shape (n_classes, n_photos).

    A photo with several labels is taken to have one of them. ``has_none`` says that the last
    class is "none of the others", which is also the label of a photo that was overlooked.
    """

    def __init__(self, labels: Array, has_none: bool) -> None:
        n_classes, n_photos = labels.shape
        size = max(_MAX_VALUES // n_classes, _MIN_SAMPLE)
        self.sample = np.sort(np.random.default_rng(0).permutation(n_photos)[:size])
        self.labels, self.fraction = labels, labels.mean(axis=1)
        self.is_none = has_none & (np.arange(n_classes) == n_classes - 1)
        per_pair = len(self.sample) / n_classes**2
        n_rows = n_classes if per_pair >= _MIN_PER_PAIR else 1
        confusion_spread = _CONFUSION_SPREAD * min(per_pair / _MANY_PER_PAIR, 1) ** 0.5

        # The parts of the parameter vector theta, with the spreads of their priors.
        spreads = [
            np.full(2, _WEIGHT_SPREAD),  # w, for the picture and for the other tags
            np.array([_RESEMBLANCE_SPREAD]),  # the resemblance, less the greatest
            np.array([_FIDELITY_SPREAD]),  # the classes' shared log fidelity, less the usual one
            np.full(n_classes, 0.5),  # each class's departure from it
            np.where(self.is_none, 3.0, 1.0),  # c, less the log of each label's fraction
            np.array([3.0]),  # the log of how much commoner the confusions with "none" are
            np.full(n_rows * n_classes, confusion_spread),  # the log of each confusion
        ]
        self.ends = np.cumsum([len(part) for part in spreads])
        self.precision = np.concatenate(spreads) ** -2.0
        self.mean = np.zeros(self.ends[-1])
        self.mean[0] = _USUAL_WEIGHT
        # Start twice: labels may be explained by distinct classes and many mistakes, or by
        # overlapping classes and few.
        self.starts = [self.mean, np.zeros_like(self.mean)]

        # Rescale the parameters for L-BFGS: the more photos share one, the more the loss curves.
        sizes = np.diff(self.ends, prepend=0)
        self.scale = np.sqrt(self.precision + len(self.sample) / sizes.repeat(sizes) / 20)
        lower, upper = np.full_like(self.mean, -np.inf), np.full_like(self.mean, np.inf)
        lower[:4] = 0, 0, -_MAX_RESEMBLANCE, _MIN_LOG_FIDELITY - _USUAL_LOG_FIDELITY
        upper[2] = 0  # The resemblance cannot exceed the greatest.
        self.bounds = Bounds(lower * self.scale, upper * self.scale)

    def fit_posterior(self, evidence: Array) -> Array:
        """Fit, starting from the last fit, and return each class's probability for each photo.

        ``evidence`` has shape (2, n_classes, n_photos): the pictures', then the other tags'.
        """
        sample = evidence.take(self.sample, axis=2), self.labels.take(self.sample, axis=1)

        def loss(scaled: Array) -> tuple[float, Array]:
            value, gradient = self._loss(scaled / self.scale, *sample)
            return value, gradient / self.scale

        # With bounds, SciPy's default method is L-BFGS-B.
        settings = {"jac": True, "bounds": self.bounds, "options": {"ftol": 1e-7}}
        fits = [minimize(loss, start * self.scale, **settings) for start in self.starts]
        theta = min(fits, key=lambda fit: fit.fun).x / self.scale
        self.starts = [theta]
        joint, confusion, fidelity, likeness = self._terms(theta, evidence)
        joint *= _sum_over_labels(confusion, fidelity, likeness * self.labels)
        joint /= _sum_over_labels(confusion, fidelity, likeness)
        return joint / joint.sum(axis=0)

    def _terms(self, theta: Array, evidence: Array) -> tuple[Array, Array, Array, Array]:
        """Return the classes' probabilities before the label is seen, and the noise's factors."""
        w, resemblance, shared, own, c, to_none, pairs = np.split(theta, self.ends[:-1])
        scores = np.tensordot(w, evidence, 1) + (c + np.log(self.fraction))[:, None]
        confusion = self.fraction * np.exp(pairs.reshape(-1, len(c)) + to_none * self.is_none)
        fidelity = np.exp(_USUAL_LOG_FIDELITY + shared + own)[:, None]
        likeness = np.exp((_MAX_RESEMBLANCE + resemblance) * evidence[0])
        return softmax(scores, axis=0), confusion, fidelity, likeness

    def _loss(self, theta: Array, evidence: Array, labels: Array) -> tuple[float, Array]:
        """Return the negative log posterior, and its gradient."""
        prior, confusion, fidelity, likeness = self._terms(theta, evidence)
        # The probability of a photo's label, for each class, is numerator / denominator.
        given = likeness * labels
        numerator = _sum_over_labels(confusion, fidelity, given)
        denominator = _sum_over_labels(confusion, fidelity, likeness)
        joint = prior * numerator / denominator
        likelihood = joint.sum(axis=0)
        posterior = joint / likelihood

        # Each derivative by the log of a factor is an observed count less an expected one.
        observed = _counts(confusion, fidelity, given, posterior / numerator)
        expected = _counts(confusion, fidelity, likeness, posterior / denominator)
        by_confusion, by_fidelity, by_likeness = map(np.subtract, observed, expected)
        by_score = posterior - prior
        gradient = np.r_[
            np.tensordot(evidence, by_score, 2),
            np.vdot(evidence[0], by_likeness),
            by_fidelity.sum(),
            by_fidelity,
            by_score.sum(axis=1),
            by_confusion[:, self.is_none].sum(),
            by_confusion.ravel(),
        ]
        penalty, penalty_gradient = self._penalty(theta)
        return penalty - np.log(likelihood).sum(), penalty_gradient - gradient

    def _penalty(self, theta: Array) -> tuple[float, Array]:
        """Return the negative log prior and its gradient: Student's t for pairs, else normal."""
        gradient = self.precision * (theta - self.mean)
        penalty = gradient * (theta - self.mean) / 2
        pairs = slice(self.ends[-2], None)
        ratio = 1 + 2 * penalty[pairs] / _DEGREES_OF_FREEDOM
        penalty[pairs] = (_DEGREES_OF_FREEDOM + 1) / 2 * np.log(ratio)
        gradient[pairs] *= (1 + 1 / _DEGREES_OF_FREEDOM) / ratio
        return penalty.sum(), gradient


def _sum_over_labels(confusion: Array, fidelity: Array, likeness: Array) -> Array:
    """Multiply by ``confusion + diag(fidelity)``. One row of confusion may serve every class."""
    return confusion @ likeness + fidelity * likeness


def _counts(
    confusion: Array, fidelity: Array, likeness: Array, weights: Array
) -> tuple[Array, Array, Array]:
    """Differentiate ``Σ weights · _sum_over_labels(...)`` by the log of each of its arguments."""
    by_row = weights if len(confusion) > 1 else weights.sum(axis=0, keepdims=True)
    faithful = fidelity * weights * likeness
    by_likeness = likeness * (confusion.T @ by_row) + faithful
    return confusion * (by_row @ likeness.T), faithful.sum(axis=1), by_likeness

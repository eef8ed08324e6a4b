"""The chance that each tag of a collection is wrong, or wrongly missing.

A photo shows a tag's concept with probability ``p = expit(slope · evidence + intercept)``. If it
does, it has the tag with probability a, the tag's recall; if not, with probability b. Bayes' rule
then weighs the evidence against the photo's own tag.

The likelihood can hardly tell a low recall from weak evidence, so a and b are counted and not
fitted. Nearly all the photos that the pictures rank highest show the concept, so the fraction of
them with the tag estimates a (Elkan and Noto, 2008). Hardly any in the lower half do, so the tags
there estimate b. Tags that exclude each other are judged by ``_classes.py`` instead.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, logit

from akt_pmil._system import check_fits
from akt_pmil.bags import Array, slices
from akt_pmil.retrieval.tags._classes import class_chances, exclusive_groups
from akt_pmil.retrieval.tags._evidence import TagContext, as_evidence, is_learnable, picture_scores

# Chosen on the design data of benchmarks/design/tags.py: MIRFLICKR, Corel-5k and NUS-WIDE.
# The score from a photo's other tags is weighted by this times the pictures' error, 1 − AUC. Other
# tags also reflect their owner's habits, so they count for little where the pictures are clear.
_CONTEXT_WEIGHT = 3.0
_TOP_FRACTION = 0.4  # how many photos count as ranked highest, for each photo with the tag
# Real wrong tags favour look-alikes, which rank high, so the count finds about half of them.
_WRONG_PER_COUNTED = 2
_MAX_WRONG = 0.25  # of a collection's tags: weak features make more look wrong
# A collection's counted recall is clipped to the first range, and mapped onto the second. The count
# is too low for complete tags, since some of the top photos lack the concept. It is too high for
# casual tags, which go to the photos that show the concept best.
_COUNTED_RECALLS, _RECALLS = (0.5, 0.8), (0.45, 0.99)
_WEAK_RECALL = 0.25  # if fewer of the top photos have the tag, the features are called weak
# The pictures' AUC must exceed this by a standard error for a tag to count as visible. It was set
# by reading an audit of NUS-WIDE's photos, where cameras and Flickr's awards lie below it.
_MIN_AUC = 0.7
# Many wrong tags lower the AUC too. So this will do, by five standard errors, if the top photos
# often have the tag. Only a tag on over 130 photos can gain by that.
_MIN_DIRTY_AUC = 0.6
# Set by hand, and never tuned.
_MIN_WRONG = 0.005
_N_COMMON_TAGS = 50  # which give the rates of the collection
_PRIOR_PHOTOS = 25  # with few more photos than this, a tag's recall is mostly the collection's
_USUAL_SLOPE, _SLOPE_SPREAD = 2.0, 2.0  # of its normal prior
_BIN_WIDTH = 0.05  # of the evidence, which is fitted in bins
_PAIRS_AT_ONCE = 2**23  # of a tag and a photo, whose evidence is in memory

WEAK_FEATURES = (
    "the features are too weak to tell most mistakes from right tags, so many high doubts are "
    "false alarms, and low ones do not mean that the tags are right"
)


class _Counts(NamedTuple):
    """What one tag's ranking by the pictures shows."""

    n_tagged: int
    recall: float
    wrong: float
    auc: float
    is_visible: bool


def tag_doubts(
    factor: Array, tagged: sparse.csr_array, only: int | None = None, ranking: Array | None = None
) -> tuple[Array, Array, bool]:
    """Judge every column of tags, given the ``picture_factor``, or ``only`` one of them.

    For that one, another method's ``ranking`` of the pictures may replace the ridge regression's.
    Return the doubts, of shape (n_photos, n_tags); which tags the pictures do not predict, such as
    a year; and whether the features are weak. A tag on no photo, or on all, gets no doubt.
    """
    n_photos, n_tags = tagged.shape
    wanted = np.arange(n_tags) if only is None else np.array([only])
    task = f"Checking {len(wanted):,} tags on {n_photos:,} photos"
    check_fits(3 * n_photos * len(wanted), task, "Take fewer tags at a time.")
    has_tag = tagged.T.tocsr()
    doubt, is_hidden = np.zeros((len(wanted), n_photos)), np.zeros(len(wanted), bool)
    is_keyword, in_context, is_weak = is_learnable(tagged, 1), np.ones(n_tags, bool), False
    for group in exclusive_groups(tagged):
        is_keyword[group] = False
        if ranking is not None and only in group:  # The other classes would give this one away.
            in_context[group], is_keyword[only] = group == only, True
        elif (members := np.isin(group, wanted)).any():
            in_group = np.isin(wanted, group)
            chances, are_blurred, is_hidden[in_group] = class_chances(factor, tagged, group)
            doubt[in_group] = np.abs(chances - has_tag[group].toarray())[members]
            is_weak |= are_blurred

    if len(rows := np.flatnonzero(is_keyword[wanted])):
        recall, wrong = _usual_rates(factor, has_tag[np.flatnonzero(is_keyword)])
        is_weak |= bool(recall < _WEAK_RECALL)
        context = TagContext(sparse.csr_array(tagged.multiply(in_context)))
        for block in slices(len(rows), max(_PAIRS_AT_ONCE // n_photos, 1)):
            columns = wanted[rows[block]]
            targets = has_tag[columns].toarray()
            scores = picture_scores(factor, targets), context.scores(targets, columns)
            for row, own, picture, others in zip(rows[block], targets, *scores, strict=True):
                counts = _count(picture, own)
                from_picture = picture if ranking is None else ranking * picture.std()
                score = from_picture + _CONTEXT_WEIGHT * (1 - counts.auc) * others
                doubt[row] = _doubt(as_evidence(score), own, counts, recall, wrong)
                is_hidden[row] = not counts.is_visible
    return doubt.T, is_hidden, is_weak


def _count(scores: Array, has_tag: Array) -> _Counts:
    n_tagged, chance = int(has_tag.sum()), has_tag.mean()
    n_top = int(np.ceil(_TOP_FRACTION * n_tagged))
    at_top = has_tag[scores >= np.partition(scores, -n_top)[-n_top]].mean()
    # The fraction of the untagged photos that each tagged one outranks. Its mean is the AUC.
    outranked = np.sort(scores[~has_tag]).searchsorted(scores[has_tag]) / (~has_tag).sum()
    auc_error = np.sqrt(1 / (12 * n_tagged) + 1 / (12 * (len(scores) - n_tagged)))
    auc, recall = outranked.mean(), max(at_top - chance, 0) / (1 - chance)
    is_dirty = auc > _MIN_DIRTY_AUC + 5 * auc_error and recall > _WEAK_RECALL
    is_visible = auc > _MIN_AUC + auc_error or is_dirty
    return _Counts(n_tagged, recall, 2 * np.mean(outranked < 0.5), auc, is_visible)


def _usual_rates(factor: Array, has_tag: sparse.csr_array) -> tuple[float, float]:
    """Count the recall of the commonest visible tags, and the fraction of them that is wrong."""
    commonest = np.argsort(-has_tag.sum(axis=1), kind="stable")[:_N_COMMON_TAGS]
    # Tags that were given together, to one batch of photos, count once.
    targets = np.array([*{row.tobytes(): row for row in has_tag[commonest].toarray()}.values()])
    counts = map(_count, picture_scores(factor, targets), targets)
    if not (visible := [own for own in counts if own.is_visible]):
        return 0.0, _MAX_WRONG
    rates = [(own.recall, own.wrong) for own in visible]
    recall, wrong = np.average(rates, axis=0, weights=[own.n_tagged for own in visible])
    return recall, np.clip(_WRONG_PER_COUNTED * wrong, _MIN_WRONG, _MAX_WRONG)


def _doubt(evidence: Array, has_tag: Array, counts: _Counts, usual: float, wrong: float) -> Array:
    """Return one tag's doubts, given the usual recall and fraction of wrong tags, as counted."""
    usual = np.clip(usual, *_COUNTED_RECALLS)
    recall = np.interp(usual, _COUNTED_RECALLS, _RECALLS)
    if counts.is_visible:  # Half of the tag's own departure from the usual counts, at most.
        weight = counts.n_tagged / (2 * counts.n_tagged + _PRIOR_PHOTOS)
        recall = min(recall + weight * (counts.recall - usual), _RECALLS[1])
    fraction = has_tag.mean()
    a, b = fraction + (1 - fraction) * recall, fraction * wrong  # so that b < fraction < a
    slope, intercept = _fit_curve(evidence, has_tag, a, b)
    log_odds = slope * evidence + intercept
    doubt = expit(np.where(has_tag, np.log(b / a) - log_odds, log_odds + np.log((1 - a) / (1 - b))))
    # Halving keeps a hidden tag's order, but leaves no doubt high enough to suggest a change.
    return doubt if counts.is_visible else doubt / 2


def _fit_curve(evidence: Array, has_tag: Array, a: float, b: float) -> Array:
    """Return the most probable slope and intercept, if the chance of the tag is b + (a − b) p."""
    bins = ((evidence - evidence.min()) / _BIN_WIDTH).astype(int)
    n_photos, n_tagged = np.bincount(bins), np.bincount(bins, has_tag)
    centres = np.bincount(bins, evidence) / n_photos.clip(1)

    def loss(line: Array) -> tuple[float, Array]:
        p = expit(line[0] * centres + line[1])
        chance = b + (a - b) * p
        log_likelihood = n_tagged @ np.log(chance) + (n_photos - n_tagged) @ np.log1p(-chance)
        by_chance = (n_photos * chance - n_tagged) / (chance * (1 - chance))
        by_log_odds = by_chance * (a - b) * p * (1 - p)
        deviation = (line[0] - _USUAL_SLOPE) / _SLOPE_SPREAD
        gradient = by_log_odds @ centres + deviation / _SLOPE_SPREAD, by_log_odds.sum()
        return deviation**2 / 2 - log_likelihood, np.array(gradient)

    start = _USUAL_SLOPE, logit((has_tag.mean() - b) / (a - b)) - _USUAL_SLOPE / 2
    return minimize(loss, start, jac=True, bounds=[(0, None), (None, None)], tol=1e-12).x

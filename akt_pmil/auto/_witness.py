"""Views in which a bag's best instances decide: a linear score under log-mean-exp pooling."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from akt_pmil.auto._blocks import Matrix, dense, map_bags, map_rows, sizes_of, stack, top_rows
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.bags import Array, Bags


@dataclass(frozen=True, eq=False)
class Pooling:
    sharpness: float
    contrast: bool
    is_regression: bool

    def __call__(self, bags: Bags, scores: Array, shares: Array) -> tuple[Array, Array]:
        """Return each bag's score, and its derivative in the scores of the instances."""
        top = bags.max(scores)
        attention = np.exp(np.maximum(self.sharpness * (scores - bags.spread(top)), -60)) * shares[:, None]
        total = bags.sum(attention)
        attention /= bags.spread(total)
        pooled = top + np.log(total) / self.sharpness
        if self.contrast:
            return pooled - bags.sum(scores * shares[:, None]), attention - shares[:, None]
        return pooled, attention

    def link(self, margins: Array) -> Array:
        return margins if self.is_regression else expit(margins)


@dataclass(frozen=True, eq=False)
class WitnessViews:
    features: Callable[[Matrix], Matrix]
    pooling: Pooling
    coef: Array  # (n_features, n_folds, n_views, n_targets)
    intercept: Array
    baseline: Array

    def score_bags(self, bags: list[Matrix]) -> Array:
        return self.by_fold(self.features, bags).mean(axis=1)

    def score_instances(self, X: Matrix) -> Array:
        coef = self.coef.mean(axis=1)
        return (self.features(X) @ coef.reshape(len(coef), -1)).reshape(-1, *coef.shape[1:])

    def by_fold(self, features, bags):
        coef = self.coef.reshape(len(self.coef), -1)
        pooled = [self.pooling(part, part.X, part.spread(1 / part.sizes))[0] for part in map_bags(lambda X: features(X) @ coef, bags)]
        return self.pooling.link(np.concatenate(pooled).reshape(-1, *self.intercept.shape) + self.intercept) - self.baseline


def _solve(bags: Bags, shares, y, train, penalty, pooling: Pooling, start, scale, max_iter) -> Array:
    """Fit the model of every fold at once; the last row of the result is the intercept."""
    X, transposed = bags.X, bags.X.T
    centre = ((shares / len(bags)).astype(X.dtype) @ X) * (not pooling.contrast)
    # The variables are in units in which the loss has a curvature near 1.
    unit = np.append(scale / np.sqrt(penalty + 0.01*len(y)/ min(X.shape[1], 100)), 2 / np.sqrt(len(y)))[:, None]

    def unpack(flat):
        model = flat.reshape(start.shape) * unit
        model[-1] -= centre @ model[:-1]
        return model

    def objective(flat: Array) -> tuple[float, Array]:
        model = unpack(flat)
        coef = model[:-1]
        pooled, attention = pooling(bags, (X @ coef.astype(X.dtype)).astype(float), shares)
        margins = pooled + model[-1]
        errors = (pooling.link(margins) - y[:, None]) * train
        losses = errors**2 / 2 if pooling.is_regression else train * (np.logaddexp(0, margins) - y[:, None] * margins)
        shrink = penalty * coef / scale[:, None] ** 2
        gradient = transposed @ (attention * bags.spread(errors)).astype(X.dtype) + shrink - np.outer(centre, errors.sum(axis=0))
        return losses.sum() + np.vdot(shrink, coef) / 2, (np.vstack([gradient, errors.sum(axis=0)]) * unit).ravel()

    first = start.copy()
    first[-1] += centre @ first[:-1]
    return unpack(minimize(objective, (first / unit).ravel(), jac=True, method="L-BFGS-B", options={"maxiter": max_iter, "ftol": 1e-6}).x)


def _sums(bags: Bags) -> Matrix:
    """Add up each bag's rows, dense or sparse; a bag may be empty."""
    n_rows = bags.offsets[-1]
    members = np.ones(n_rows, bags.X.dtype), np.arange(n_rows), bags.offsets
    return sparse.csr_array(members, shape=(len(bags), n_rows)) @ bags.X


class _Instances:
    """The training instances under a feature map, which is applied to a block at a time."""

    def __init__(self, features, bags):
        self.features, self.bags = features, bags
        self.layout = Bags.from_sizes(np.empty((0, 0)), sizes_of(bags))
        self.sums = stack([_sums(part) for part in map_bags(features, bags)])

    def scores(self, coef):
        coef = coef.astype(self.sums.dtype)
        return stack([part.X for part in map_bags(lambda X: self.features(X) @ coef, self.bags)])

    def take(self, mask) -> Bags:
        masks = self.layout.split(mask)
        rows = stack([bag[np.flatnonzero(own)] for bag, own in zip(self.bags, masks, strict=True)])
        return Bags.from_sizes(map_rows(self.features, rows), self.layout.sum(mask.astype(int)))

    def shortlist(self, mask) -> tuple[Bags, Array]:
        """Return the marked instances, then the mean of each bag's others, and their shares."""
        listed, sizes = self.take(mask), self.layout.sizes
        n_others = sizes - listed.sizes
        others = sparse.diags_array(1 / np.maximum(n_others, 1), dtype=self.sums.dtype) @ (self.sums - _sums(listed))
        order = np.argsort(np.append(listed.spread(np.arange(len(sizes))), np.arange(len(sizes))), kind="stable")
        shares = np.append(listed.spread(1 / sizes), np.maximum(n_others / sizes, 1e-300))
        return Bags.from_sizes(stack([listed.X, others])[order], listed.sizes + 1), shares[order]


def fit_witness(data: Training, features, penalties, sharpness, contrast=False, screening=None, shortcut=None, standardise=False, max_iter=25, rounds=2, init=2) -> FittedViews:
    pooling = Pooling(sharpness, contrast, data.is_regression)
    function, bags = shortcut or (features, data.bags)
    inst = _Instances(function, bags)
    layout, width = inst.layout, inst.sums.shape[1]
    scale = np.ones(width)
    if standardise:
        variance = inst.sums.sum(axis=0).astype(float) / data.sizes.sum()
        scale = (variance + 0.02 * variance.mean()) ** -(standardise / 2)
        scale /= np.sqrt(scale**2 @ variance)
    if screening is None:
        packed = Bags(stack([part.X for part in map_bags(function, bags)]), layout.offsets)
    models, baselines, all_folds = [], [], []
    for y in data.Y.T:
        folds = data.folds(y)
        train = folds[:, None] != np.arange(folds.max() + 1)
        baseline = y @ train / train.sum(axis=0)
        model, path = np.zeros((width + 1, train.shape[1])), []
        if screening is None:
            for penalty in penalties:
                model = _solve(packed, packed.spread(1 / packed.sizes), y, train, penalty, pooling, model, scale, max_iter)
                path.append(model)
        else:
            targets = (y[:, None] - baseline) * train
            listed = np.zeros(data.sizes.sum(), bool)
            for fold, rows in enumerate(screening.witnesses(targets).T):
                mask = np.zeros_like(listed); mask[rows] = True; listed |= mask
                X, weights = inst.take(mask).X, targets[:, fold].clip(0)
                direction = (weights @ X - weights / data.sizes @ inst.sums) * scale**2
                model[:-1, fold] = direction * init / (np.abs(X @ direction - inst.sums @ direction / data.sizes).mean() + 1e-30)
            count = int(np.clip(1000 // len(y), 1, 12))
            for step in range(rounds):
                listed |= top_rows(layout, inst.scores(model[:-1].mean(axis=1)), count)
                short, shares = inst.shortlist(listed)
                if not step:
                    model[-1] = -pooling(short, short.X @ model[:-1], shares)[0].mean(axis=0)
                model = _solve(short, shares, y, train, penalties[0], pooling, model, scale, max_iter)
            path.append(model)
        models.append(np.stack(path, -1)); baselines.append(baseline); all_folds.append(folds)
    stacked = np.stack(models, -1)
    views = WitnessViews(features, pooling, stacked[:-1].astype(inst.sums.dtype), stacked[-1], np.stack(baselines, -1)[:, None])
    scores = views.by_fold(function, bags)
    held_out = np.take_along_axis(scores, np.stack(all_folds, -1)[:, None, None], axis=1)[:, 0]
    return FittedViews(views, [f"p{p}" for p in penalties[: held_out.shape[1]]], held_out)

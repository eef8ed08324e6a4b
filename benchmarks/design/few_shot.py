"""The searches behind FewShotMIL's constants. They never load the NUS-WIDE photos.

    python -m benchmarks.design.few_shot [SEARCH ...] [--data NAME ...] [--repeats N]

Each prints the mean AUC with 2, 5 and 10 positives, and how much lower the error is than without
sources. The splits are repeats 100 and up, which no published row uses. A variant computes one
matrix of distances for each repeat, from which many training sets are then drawn.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from akt_pmil import prepare_sources
from akt_pmil.bags import Array, Bags, check_bags
from akt_pmil.datasets import make_transfer_bags
from akt_pmil.kernels import mean_squared_distance
from akt_pmil.metrics import auc
from akt_pmil.solvers import solve_ridge_path
from akt_pmil.transfer.few_shot import _choose_transfer, _learn_metric
from akt_pmil.transfer.few_shot._bag_kernel import ALPHAS, WIDTH, BagMetric
from akt_pmil.transfer.few_shot._estimator import ODDS, TEMPER
from akt_pmil.transfer.few_shot._learn_metric import PLAIN_GAMMA, MetricLearner, Transfer

SIZES = (2, 5, 10)
N_DRAWS = 8  # training sets of each size, for each target
DINO = {
    "dino": "3 × 3 cells",
    "dino-standardised": "3 × 3 cells, standardised",
    "dino-token": "class token",
}
DATA = ("simulated", "corel2000", "corel5k", *DINO)

Fits = list[tuple[Array, Array]]  # for each training set: each α's evidence, and its scores
Variants = Iterator[tuple[str, Array]]  # a name, and the mean AUC at each size


@dataclass(frozen=True, eq=False)
class Repeat:
    """Sources, and a pool of other bags with a column of labels for each target."""

    sources: Any
    pool: Bags
    truth: Array

    @cached_property
    def draws(self) -> list[tuple[Array, Array]]:
        """The labels of the pool and the training rows, for each size, target and draw."""
        rng = np.random.default_rng(0)
        return [
            (
                y,
                np.r_[
                    rng.permutation(np.flatnonzero(y))[:n],
                    rng.permutation(np.flatnonzero(~y))[: 4 * n],
                ],
            )
            for n in SIZES
            for y in self.truth.T
            for _ in range(N_DRAWS)
        ]

    @cached_property
    def plain(self) -> Fits:
        return self.fit(self.distances(BagMetric(PLAIN_GAMMA / mean_squared_distance(self.pool.X))))

    @cached_property
    def learner(self) -> MetricLearner:
        return MetricLearner(list(self.sources.by_name.values()), 1.0)

    def distances(self, metric: BagMetric) -> Array:
        return metric.squared_distances(self.pool)

    def chosen(self, sources: Any) -> Array:
        """Give the distances that the sources choose, bypassing the cache of that choice."""
        if not _choose_transfer.informative_sources(sources):
            return self.distances(self.learner.metric(Transfer()))
        return self.distances(
            _choose_transfer.transfer_metric(replace(sources), 1.0, "auto", "auto")[1]
        )

    def fit(self, distances: Array, width: float = WIDTH) -> Fits:
        fits = []
        for y, train in self.draws:
            kernel = np.exp(-width * distances[train] / distances[np.ix_(train, train)].mean())
            own, weights = kernel[:, train], np.where(y[train], 2.5, 0.625)
            path = solve_ridge_path(own, 2.0 * y[train] - 1, weights, (1 - own.mean()) * ALPHAS)
            evidence = -len(train) / 2 * np.log(path.left_out**2 @ weights)
            fits.append((evidence, path.coef @ kernel + path.intercept[:, None]))
        return fits

    def score(self, fits: Fits, odds: float = np.inf, temper: float = TEMPER) -> Array:
        """Mix with the plain solution as FewShotMIL does; infinite odds leave that out."""
        values = []
        for (y, train), *pair in zip(self.draws, self.plain, fits, strict=True):
            plain, other = (softmax(evidence) @ scores for evidence, scores in pair)
            against = np.exp(temper * (logsumexp(pair[0][0]) - logsumexp(pair[1][0]))) / odds
            values.append(auc(np.delete(y, train), np.delete(other + against * plain, train)))
        return np.reshape(values, (len(SIZES), -1)).mean(axis=1)


def kinds(repeat: Repeat) -> Variants:
    """Each kind of transfer, with no choice and no mixing."""
    for transfer in [
        *(Transfer(gamma=gamma) for gamma in (0.5, 4.0)),
        *(Transfer(damping=damping) for damping in (1.0, 5.0)),
        Transfer(whitening=0.9, gamma=3.0),
        *(Transfer(shrinkage=0.03, gamma=gamma) for gamma in (1.5, 3.0, 6.0)),
        *(Transfer(*pair, gamma=3.0) for pair in [(0.1, 0.2), (0.3, 0.4), (0.3, 0.8)]),
    ]:
        changed = {k: v for k, v in vars(transfer).items() if v != getattr(Transfer(), k)}
        yield (
            str(changed),
            repeat.score(repeat.fit(repeat.distances(repeat.learner.metric(transfer)))),
        )


def classifiers(repeat: Repeat) -> Variants:
    """The penalty and the weight of the source classifiers."""
    for penalty, weight in [(5, 0.7), (1, 0.35), (1, 0.7), (1, 1.0), (0.3, 0.7)]:
        transfer = replace(_choose_transfer.MANY.transforms[0], classifier_weight=weight)
        with patch.object(_learn_metric, "SOURCE_PENALTY", penalty):
            metric = MetricLearner(repeat.learner.sources, 1.0).metric(transfer)
        yield (
            f"penalty {penalty}, weight {weight}",
            repeat.score(repeat.fit(repeat.distances(metric))),
        )


def mixing(repeat: Repeat) -> Variants:
    """How far the target's bags may overrule the sources' choice."""
    fits = repeat.fit(repeat.chosen(repeat.sources))
    for odds, temper in [(9, 1), (9, 0.5), (9, 0.25), (30, 0.25), (np.inf, 0)]:
        yield f"odds {odds}, power {temper}", repeat.score(fits, odds, temper)


def choosing(repeat: Repeat) -> Variants:
    """The default's margin, and whether few sources need options of their own."""
    many, items = _choose_transfer.MANY, list(repeat.sources.by_name.items())
    order = np.random.default_rng(len(repeat.pool.X)).permutation(len(items))
    for n_sources, name, change in [
        (15, "as it is", {"MANY": many}),
        (15, "no margin", {"MANY": replace(many, margin=0)}),
        *((n, "as it is", {"MANY": many}) for n in (1, 2, 5)),
        *((n, "the options of many", {"FEW": many}) for n in (1, 2)),
    ]:
        sources = replace(repeat.sources, by_name=dict(items[i] for i in order[:n_sources]))
        with patch.multiple(_choose_transfer, **change):
            fits = repeat.fit(repeat.chosen(sources))
        yield f"up to {n_sources} sources, {name}", repeat.score(fits, ODDS)


def left_out(repeat: Repeat) -> Variants:
    """Ideas that are not in the method, each on top of the sources' choice."""
    metric = _choose_transfer.transfer_metric(repeat.sources, 1.0, "auto", "auto")[1]
    others = check_bags([bag for s in repeat.learner.sources for bag in list(s.bags)[::4]])
    distances = repeat.distances(metric)
    to_others = metric.squared_distances(repeat.pool, metric.describe(others))
    yield "the choice alone", repeat.score(fits := repeat.fit(distances))
    for width in (0.2, 2):
        yield f"kernel width {width}", repeat.score(repeat.fit(distances, width))

    products = (
        distances.mean(axis=0) + distances.mean(axis=1)[:, None] - distances - distances.mean()
    )
    cosine = 1 - products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))
    yield "centred cosine", repeat.score(repeat.fit(cosine))

    roots = np.sqrt(softmax(-to_others / to_others.std(axis=1, keepdims=True), axis=1))
    profiles = 1 - roots @ roots.T
    both = distances / distances.mean() + profiles / profiles.mean()
    yield "similarities to source bags", repeat.score(repeat.fit(both))

    kernel, background = (np.exp(-WIDTH * d / distances.mean()) for d in (distances, to_others))
    against = []
    for (y, train), (evidence, scores) in zip(repeat.draws, fits, strict=True):
        margin = kernel[train[y[train]]].mean(axis=0) - background.mean(axis=1)
        against.append(
            (evidence, scores / scores.std(axis=1, keepdims=True) + margin / margin.std())
        )
    yield "source bags as negatives", repeat.score(against)


SEARCHES: dict[str, Callable[[Repeat], Variants]] = {
    search.__name__: search for search in (kinds, classifiers, mixing, choosing, left_out)
}


@cache
def _categories(name: str) -> Any:
    from akt_pmil.experiments.science import embeddings
    from akt_pmil.protocols.akt import load_categories

    if name in DINO:
        return embeddings.load("corel5k", download=True, kinds=[DINO[name]])[DINO[name]]
    return load_categories(name, download=True)


def load_repeat(name: str, number: int) -> Repeat:
    from akt_pmil.protocols.akt import make_sources, scaled_bags, split_images

    if name == "simulated":
        shape = {"n_source_bags": 200, "n_features": 12, "separation": 3}
        target, sources = make_transfer_bags(300, **shape, random_state=number)
        return Repeat(prepare_sources(sources), check_bags(target.bags), np.c_[target.labels] > 0)
    data = _categories(name)
    split = split_images(data, number)
    pool = np.r_[split.train, split.test]
    truth = data.truth[np.ix_(pool, split.targets)]
    if name != "corel2000":  # a sample, with enough bags of each rare keyword
        kept = (np.arange(len(pool)) < 350) | (truth & (truth.cumsum(axis=0) <= 45)).any(axis=1)
        pool, truth = pool[kept], truth[kept]
    bags = scaled_bags(data, number, "regions").take(pool)
    return Repeat(make_sources(data, number, "regions", "real"), bags, truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("searches", nargs="*", metavar="SEARCH", help=", ".join(SEARCHES))
    parser.add_argument("--data", nargs="+", choices=DATA, default=DATA)
    parser.add_argument("--repeats", type=int, default=8)
    args = parser.parse_args()
    for name in args.data:
        rows = []
        for number in range(100, 100 + args.repeats):
            repeat = load_repeat(name, number)
            rows.append(("no sources", *repeat.score(repeat.plain)))
            for search in args.searches or SEARCHES:
                rows += [(variant, *values) for variant, values in SEARCHES[search](repeat)]
        table = pd.DataFrame(rows, columns=[name, *SIZES]).groupby(name, sort=False).mean()
        errors = 1 - table.mean(axis=1)
        table["less error, %"] = (100 * (1 - errors / errors["no sources"])).round(1)
        print(table.round(4).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()

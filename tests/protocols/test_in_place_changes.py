"""An estimator that changes what it is given harms neither its rivals nor the caller's data."""

from copy import deepcopy

import numpy as np
import pytest
from sklearn.base import BaseEstimator

from akt_pmil import BagData, protocols
from akt_pmil.datasets import make_tagged

TAGGED = make_tagged(600, n_tags=2, n_features=4, separation=4, random_state=0)


class WipesBags(BaseEstimator):
    def fit(self, bags, y):
        self.decision_function(bags)
        return self

    def decision_function(self, bags):
        for bag in bags:
            bag[:] = 0
        return np.zeros(len(bags))


class WipesInstances(WipesBags):
    def score_instances(self, X):
        return self.decision_function(X)


class WipesTagged(WipesBags):
    def fit(self, X, tagged):
        self.shape_ = np.shape(tagged)[1:]
        X[:] = 0
        return self

    def decision_function(self, X):
        X[:] = 0
        return np.zeros((len(X), *self.shape_))


class WipesRanked(WipesInstances):
    def fit(self, X, tagged, rank_score):
        X[:], rank_score[:] = 0, 0
        return self


@pytest.mark.parametrize("wiper", [WipesBags, WipesInstances, WipesTagged, WipesRanked])
@pytest.mark.parametrize("protocol", [protocols.retrieval, protocols.reranking])
def test_the_rivals_of_a_ranker_keep_their_scores(protocol, wiper):
    X, _, truth = TAGGED
    data = TAGGED if protocol is protocols.retrieval else (X, np.arange(600) % 2, truth[:, 0])

    def rival_beside(**others):
        given, methods = deepcopy(data), others | {"MeanLogistic": "MeanLogistic"}
        rows = protocol(methods, given, n_bags=3, bag_size=5, n_repeats=1, n_jobs=1).rows
        np.testing.assert_array_equal(given[0], X)
        return rows.loc[rows["method"] == "MeanLogistic", "ap"].tolist()

    assert rival_beside(mine=wiper()) == rival_beside()


def test_every_fit_of_a_search_gets_the_sources_as_they_were():
    class WipesSources(WipesBags):
        def __init__(self, sources=None, C=1):
            self.sources, self.C = sources, C

        def fit(self, bags, y):
            for source_bags, _ in self.sources.values():
                assert np.concatenate(source_bags).any()
                self.decision_function(source_bags)
            return self

    rng, labels = np.random.default_rng(0), np.arange(80) % 4
    data = BagData([rng.normal(k, 1, (3, 2)) for k in labels], labels, range(80))
    options = {"grids": {"mine": {"C": [1, 2]}}, "n_repeats": 1, "n_jobs": 1}
    rows = protocols.transfer({"mine": WipesSources()}, data, **options).rows
    assert {*rows.loc[rows["method"] == "mine", "auc"]} == {0.5}

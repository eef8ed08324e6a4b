import numpy as np
import pytest
from scipy.spatial.distance import cdist

from akt_pmil import MILCPB
from akt_pmil.bags import check_bags
from akt_pmil.kernels import (
    bag_similarity,
    mean_squared_distance,
    negative_log_density,
    nystroem_projection,
    rbf,
    rbf_times,
    resolve_gamma,
)


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("gamma", [1e-3, 1, 50])
def test_blocked_kernels_equal_the_definition(gamma, offset):
    rng = np.random.default_rng(0)
    bags = [rng.normal(offset, size=(size, 3)) for size in (1, 400, 7, 130, 2)]
    X, centers, weights = np.vstack(bags), rng.normal(offset, size=(1100, 3)), rng.normal(size=1100)
    expected = np.exp(-gamma * cdist(X, centers, "sqeuclidean"))
    np.testing.assert_allclose(rbf(X, centers, gamma), expected, rtol=1e-11, atol=1e-125)
    np.testing.assert_allclose(
        rbf_times(X, centers, gamma, weights), expected @ weights, atol=1e-10
    )
    pooled = [np.exp(-gamma * cdist(bag, centers, "sqeuclidean")).max(axis=0) for bag in bags]
    np.testing.assert_allclose(bag_similarity(check_bags(bags), centers, gamma), pooled, atol=1e-11)
    assert mean_squared_distance(X) == pytest.approx(cdist(X, X, "sqeuclidean").mean())


def test_a_factor_on_every_instance_is_the_kernel_plus_one():
    X = np.random.default_rng(0).normal(size=(40, 3))
    kernel = MILCPB(gamma=0.5, n_components=99)._kernel_matrix(X)
    np.testing.assert_allclose(kernel.matrix @ kernel.matrix.T, rbf(X, X, 0.5) + 1, atol=1e-7)
    coef = np.arange(kernel.matrix.shape[1]) / 40
    np.testing.assert_allclose(kernel.function(coef, coef[-1])(X), kernel.matrix @ coef, atol=1e-7)


def test_a_large_square_kernel_equals_the_definition():
    X = np.random.default_rng(0).normal(size=(2050, 3))
    np.testing.assert_allclose(rbf(X, X, 0.5), np.exp(-0.5 * cdist(X, X, "sqeuclidean")), 1e-11)


def test_an_indefinite_kernel_keeps_the_eigenvalues_above_its_negative_ones():
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    K = axes * [5, 1, 0.01, -0.1] @ axes.T
    Z = K @ nystroem_projection(K)
    np.testing.assert_allclose(Z @ Z.T, axes * [5, 1, 0, 0] @ axes.T, atol=1e-12)


def test_the_scale_multiplies_either_kind_of_gamma():
    X = np.array([[0.0], [4.0]])  # the mean squared distance is 8
    assert (resolve_gamma("mean", X, 2), resolve_gamma(3.0, X, 2)) == (0.25, 6)


def test_the_density_sums_over_the_nearest_other_negative_instances():
    X, negative = np.random.default_rng(0).normal(size=(30, 2)), np.arange(30) % 3 > 0
    kernel = np.exp(-0.7 * cdist(X, X, "sqeuclidean")) * (1 - np.eye(30)) * negative
    expected = np.log(np.sort(kernel)[:, -10:].sum(axis=1))
    np.testing.assert_allclose(negative_log_density(X, negative, 0.7), expected)

"""Kernels, their low-rank forms and fitted instance scorers. Internal."""

from akt_pmil.kernels._matrix import (
    BIAS_FEATURE,
    InstanceFunction,
    Kernel,
    KernelChoice,
    KernelMatrix,
    KernelMixin,
    check_kernel,
    nystroem,
    nystroem_projection,
)
from akt_pmil.kernels._rbf import (
    MAX_WHOLE_KERNEL,
    KernelRows,
    bag_similarity,
    exp_in_place,
    mean_squared_distance,
    negative_log_density,
    rbf,
    rbf_times,
    resolve_gamma,
)
from akt_pmil.kernels._set_kernel import (
    LEAST_SET_KERNEL,
    cross_set_kernel,
    feature_sums,
    low_rank_norms,
    sample_instances,
    set_kernel,
    set_norms,
    set_rank,
)

"""The methods that AKT-MIL and PMIL-CPB are compared with, and two strong simple ones.

The book's page of references has the full citation of each.
"""

from akt_pmil.baselines._cccl import CCCL
from akt_pmil.baselines._dkt import DKT
from akt_pmil.baselines._gmi import GMISVM
from akt_pmil.baselines._mean_logistic import MeanLogistic
from akt_pmil.baselines._mileage import MILEAGE
from akt_pmil.baselines._misvm import SILSVM, BagMISVM, InstanceMISVM
from akt_pmil.baselines._mitl import MITL
from akt_pmil.baselines._prototypes import ISMIL, MILES, MMMIL
from akt_pmil.baselines._schroff import SchroffRanker
from akt_pmil.baselines._set_kernel import SetKernelSVM
from akt_pmil.baselines._sparse_mil import SparseMIL, WeightedSparseMIL

__all__ = [
    "CCCL",
    "DKT",
    "GMISVM",
    "ISMIL",
    "MILEAGE",
    "MILES",
    "MITL",
    "MMMIL",
    "SILSVM",
    "BagMISVM",
    "InstanceMISVM",
    "MeanLogistic",
    "SchroffRanker",
    "SetKernelSVM",
    "SparseMIL",
    "WeightedSparseMIL",
]

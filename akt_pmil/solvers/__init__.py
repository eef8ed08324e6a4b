"""Solvers: arrays in, one result object out. Internal."""

from akt_pmil.solvers._box import solve_boxes
from akt_pmil.solvers._cccp import solve_cccp
from akt_pmil.solvers._large import STRIDE, coarse_sample, refine_hinge
from akt_pmil.solvers._logistic import fit_sigmoid, solve_logistic_path
from akt_pmil.solvers._one_norm import solve_one_norm_svm
from akt_pmil.solvers._ridge import RidgePath, solve_factored_ridge_path, solve_ridge_path
from akt_pmil.solvers._smo import solve_smo
from akt_pmil.solvers._streamed_ridge import RidgeResult, solve_streamed_ridge
from akt_pmil.solvers.akt._descent import AKTProblem, AKTResult, Mixture, solve_akt
from akt_pmil.solvers.akt._hinge import HingeProblem, HingeResult, solve_hinge, solve_hinge_cvxpy
from akt_pmil.solvers.cpb._cutting_plane import FeasibleSet, solve_cutting_plane
from akt_pmil.solvers.cpb._label_kernels import LabelKernels
from akt_pmil.solvers.cpb._master import solve_master, solve_master_cvxpy

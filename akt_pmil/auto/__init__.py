"""AutoMIL: several cheap views of a bag, weighted by their fit to held-out bags."""

from akt_pmil.auto._blend import fit_blend as fit_blend
from akt_pmil.auto._estimators import AutoMIL, AutoMILRegressor
from akt_pmil.auto._training import Training as Training
from akt_pmil.auto._views import FAMILIES as FAMILIES
from akt_pmil.auto._views import fit_views as fit_views

__all__ = ["AutoMIL", "AutoMILRegressor"]

"""AutoMIL: several cheap views of a bag, weighted by their fit to held-out bags."""

from akt_pmil.auto._estimators import AutoMIL, AutoMILRegressor, fit_and_ablate

__all__ = ["AutoMIL", "AutoMILRegressor"]

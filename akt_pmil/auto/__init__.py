"""AutoMIL: several cheap views of a bag, weighted by their fit to held-out bags."""

from akt_pmil.auto._ablation import ABLATIONS as ABLATIONS
from akt_pmil.auto._ablation import ViewScores as ViewScores
from akt_pmil.auto._ablation import fit_and_score_views as fit_and_score_views
from akt_pmil.auto._estimators import AutoMIL, AutoMILRegressor

__all__ = ["AutoMIL", "AutoMILRegressor"]

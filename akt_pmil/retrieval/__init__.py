"""Learning image search from noisy tags."""

from akt_pmil.retrieval._milcpb import MILCPB, ConstrainedBagClassifier, n_required
from akt_pmil.retrieval._pmilcpb import PMILCPB, consecutive_bags, tag_rank_score
from akt_pmil.retrieval.tags._doubt import WEAK_FEATURES
from akt_pmil.retrieval.tags._photo_search import PhotoSearch, match_query
from akt_pmil.retrieval.tags._tag_ranker import TagRanker

__all__ = ["MILCPB", "PMILCPB", "PhotoSearch", "TagRanker", "tag_rank_score"]

"""The experiments of the PMIL-CPB paper. Only ``retrieval`` and ``reranking`` are public."""

from akt_pmil.protocols.cpb._reranking import (
    INITIAL,
    RERANKING_BAG_COUNT,
    RERANKING_METHODS,
    reranking,
)
from akt_pmil.protocols.cpb._retrieval import (
    BAG_COUNTS,
    FIXED_BAG_COUNT,
    PAPER_METHODS,
    RETRIEVAL_DEFAULTS,
    Batch,
    is_spot_checked,
    query_of,
    retrieval,
)
from akt_pmil.protocols.cpb._scoring import score_models, score_ranking
from akt_pmil.protocols.cpb._search_results import RERANKING_DATASETS
from akt_pmil.protocols.cpb._tagged_images import (
    RETRIEVAL_DATASETS,
    TaggedImages,
    count_concepts,
    hold_out_a_third,
    load_tagged_images,
)
from akt_pmil.protocols.cpb._training import BAG_SIZE, UNCONSTRAINED, Query, train, train_each
from akt_pmil.protocols.cpb._tuning import HELD_OUT, TUNED, UNTUNED

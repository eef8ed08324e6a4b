"""From methods to a table: splits, training, metrics, statistics and the comparison.

The names outside ``__all__`` serve the commands, the protocols and the book.
"""

from akt_pmil.evaluation._comparison import Comparison
from akt_pmil.evaluation._display import score_title
from akt_pmil.evaluation._evaluate import HeldOutComparison, evaluate
from akt_pmil.evaluation._methods import (
    BAG_SCORERS,
    POOLED,
    build_method,
    check_estimator,
    find_method,
    named_methods,
    wants_regression,
)
from akt_pmil.evaluation._metrics import HeldOutBags
from akt_pmil.evaluation._scoring import Answers, named_scorers, own_copy, ranking_scores
from akt_pmil.evaluation._splits import NamedSplit, make_splits
from akt_pmil.evaluation._task import LearningTask, SourceBags, class_names, define_task
from akt_pmil.evaluation._training import Fold, Learner, check_grid, unset
from akt_pmil.evaluation.statistics import format_intervals, paired, summarize

__all__ = ["Comparison", "evaluate"]

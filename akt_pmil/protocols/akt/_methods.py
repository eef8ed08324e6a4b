"""The methods of AKT-MIL's experiment: what each is given, and how it is tuned."""

from typing import Any, Self

from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from akt_pmil import AKTMIL, BagTransformer
from akt_pmil.bags import Array
from akt_pmil.baselines import SetKernelSVM
from akt_pmil.protocols.akt._tasks import TargetTask
from akt_pmil.protocols.akt._tuning import Setting, Tuner, fit
from akt_pmil.protocols.shared import OwnMethod, Variant, find_variant
from akt_pmil.transfer import PreparedSources, is_ours

PAPER_METHODS = ("AKT-MIL", "MILEAGE", "MM-MIL", "CCCL", "DKT", "MITL")
FIXED_WEIGHTS = ("AKT-MIL (λ = 0.5)", "AKT-MIL (λ = 1)")
PRINTED = "AKT-MIL (Eq. 4 as printed)"


def _means(bags: list[Array]) -> list[Array]:
    return [bag.mean(axis=0, keepdims=True) for bag in bags]


# The ladder from AKT-MIL to FewShotMIL. Its values were chosen on repeats 100 to 103 of COREL2000.
SOURCE_CLASSIFIER = SetKernelSVM(C=4, gamma_scale=4)
_CLASSIFIERS = {"source_model": SOURCE_CLASSIFIER}
_KERNEL = BagTransformer(make_pipeline(Nystroem(n_components=50, random_state=0), StandardScaler()))
_RUNGS: dict[str, Setting] = {
    "+ source classifiers": _CLASSIFIERS,
    "+ non-linear target": {**_CLASSIFIERS, "target_transformer": _KERNEL},
    "+ mean for maximum": {
        **_CLASSIFIERS,
        "target_transformer": make_pipeline(_KERNEL, FunctionTransformer(_means)),
    },
}
LADDER = ("AKT-MIL", *_RUNGS, "FewShotMIL")

# On the development splits, equal total costs for the two classes helped the linear methods, and
# cost CCCL and SetKernelSVM a little.
_BALANCED = {"class_weight": "balanced"}
VARIANTS = {
    **{
        name: Variant(name, _BALANCED)
        for name in ("AKT-MIL", "MM-MIL", "MITL", "MILES", "SetKernelSVM")
    },
    "MILEAGE": Variant("MILEAGE", {"global_vector": "first", **_BALANCED}),
    "CCCL": Variant("CCCL", {"kernel": "linear", **_BALANCED}),
    "CCCL (Gaussian)": Variant("CCCL", _BALANCED),
    "AKT-MIL (λ = 0.5)": Variant("AKT-MIL", {"target_weight": 0.5, **_BALANCED}),
    "AKT-MIL (λ = 1)": Variant("AKT-MIL", {"target_weight": 1.0, **_BALANCED}),
    PRINTED: Variant("AKT-MIL", {"standardize_transfer": False, **_BALANCED}),
    **{name: Variant("AKT-MIL", {**changes, **_BALANCED}) for name, changes in _RUNGS.items()},
    "FewShotMIL (no sources)": Variant("FewShotMIL", {"sources": None}),
}
#: Where each method's search starts: near values that did well on repeats 100 to 107 of COREL2000
#: and Corel-5k, which no published row uses. A method that is not listed keeps its defaults.
STARTS: dict[str, Setting] = {
    "AKT-MIL": {"width": 0.5, "beta": 2, "alpha": 0.5, "gamma": 4},
    PRINTED: {"width": 0.5, "beta": 2e-5, "alpha": 0.5, "gamma": 4},
    "MILEAGE": {"C": 0.5, "prior_slope": 1},
    "MM-MIL": {"gamma_scale": 2, "C": 16},
    "CCCL": {"C": 4},
    "CCCL (Gaussian)": {"gamma_scale": 1, "C": 4},
    "DKT": {"label_weight": 8, "n_clusters": 16},
    "MITL": {"C": 0.25, "rho": 0.25},
    "MILES": {"gamma_scale": 2, "C": 4},
    "SetKernelSVM": {"gamma_scale": 4, "C": 4},
}
_VIEWS = {"MILEAGE": "both", "CCCL": "whole", "DKT": "whole"}


def view_of(method: str) -> str:
    """Say whether a method sees an image's "regions", the "whole" image, or "both"."""
    return _VIEWS.get(find_variant(method, VARIANTS).method, "regions")


def fit_tuned(
    method: str, task: TargetTask, folds_seed: int, model_seed: int = 0, grid: Any = None
) -> tuple[Any, Setting]:
    """Tune a method of the library, on ``grid`` or else by a search. Give it and its setting."""
    model = find_variant(method, VARIANTS).build(sources=task.sources, random_state=model_seed)
    return _tune_and_fit(model, task, folds_seed, grid, STARTS.get(method))


def fit_own(
    method: OwnMethod, task: TargetTask, folds_seed: int, model_seed: int = 0
) -> tuple[Any, Setting]:
    """Do the same for a user's estimator. A variant of AKTMIL is treated as the paper's method."""
    sources = task.sources if is_ours(method.estimator) else _PlainSources(task.sources)
    model = method.build(sources=sources, random_state=model_seed)
    if isinstance(model, AKTMIL) and method.grid is None and model.class_weight is None:
        model.set_params(**_BALANCED)
    return _tune_and_fit(model, task, folds_seed, method.grid)


def _tune_and_fit(
    model: Any, task: TargetTask, folds_seed: int, grid: Any, start: Setting | None = None
) -> tuple[Any, Setting]:
    tuner = Tuner(model, task, folds_seed)
    if start is None and isinstance(model, AKTMIL):
        start = _start_of_variant(model)
    setting = tuner.search(start) if start and grid is None else tuner.best_of(grid or {})
    return fit(model.set_params(**tuner.parameters(setting)), task.train, task.y_train), setting


def _start_of_variant(model: AKTMIL) -> Setting:
    """Search as for AKT-MIL, over the parameters that have an effect and were left at default."""
    default, transfers = AKTMIL(), model.target_weight != 1
    is_free = {
        "width": transfers and model.source_model is None and model.bandwidth == default.bandwidth,
        "beta": transfers and model.beta == default.beta,
        "alpha": model.alpha == default.alpha,
        "gamma": model.target_weight == "adaptive" and model.gamma == default.gamma,
    }
    is_printed = not model.standardize_transfer and model.source_model is None
    start = STARTS[PRINTED if is_printed else "AKT-MIL"]
    return {name: value for name, value in start.items() if is_free[name]}


class _PlainSources(dict[str, Any]):
    """A mapping of name to ``(bags, y)``. A clone gets a new one, faster than by a deep copy."""

    def __init__(self, prepared: PreparedSources) -> None:
        self.prepared = prepared
        for name, source in prepared.by_name.items():
            self[name] = source.bags.split(source.bags.X.copy()), (source.y > 0).astype(int)

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.prepared)

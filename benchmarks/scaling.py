"""How the low-rank fits grow from 100,000 to 1,000,000 synthetic instances of 30 features."""

from functools import partial

from akt_pmil import MILCPB
from akt_pmil.baselines import MILES, SILSVM, BagMISVM, InstanceMISVM
from akt_pmil.datasets import make_bags
from akt_pmil.metrics import auc
from benchmarks.measure import Row, in_new_process, peak_gb, timed

METHODS = {
    "MIL-CPB": MILCPB,
    "SIL-SVM": SILSVM,
    "mi-SVM": InstanceMISVM,
    "MI-SVM": BagMISVM,
    "MILES": MILES,
}
SIZES, BAG_SIZE, N_COMPONENTS = (100_000, 1_000_000), 10, 64


def low_rank_fits() -> list[Row]:
    return [row for method in METHODS for row in in_new_process(grow, method)]


def grow(method: str) -> list[Row]:
    # Six of a positive bag's ten instances are positive, as MIL-CPB assumes by default.
    draw = partial(make_bags, bag_size=BAG_SIZE, n_features=30, positive_share=0.6, separation=2)
    model = METHODS[method](n_components=N_COMPONENTS, random_state=0)
    test, rows = draw(3000, random_state=1), []
    model.fit(test.bags, test.labels)  # the warm-up; each later fit starts afresh
    for size in SIZES:
        train = draw(size // BAG_SIZE, random_state=0)
        _, seconds = timed(model.fit, train.bags, train.labels)
        rows.append(
            {
                "method": method,
                "instances": size,
                "seconds": seconds,
                "peak_gb": peak_gb(),
                "auc": auc(test.labels, model.decision_function(test.bags)),
                "settings": f"n_components={N_COMPONENTS}",
            }
        )
    return rows


PARTS = {"scaling": low_rank_fits}

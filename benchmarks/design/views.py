"""Fit every candidate view on every design task, and keep its held-out and test scores."""
import pickle, sys, time
from pathlib import Path
from functools import cache
import numpy as np
from akt_pmil.auto._training import Training
from akt_pmil.auto._blocks import stack
from akt_pmil.auto._distances import *
from akt_pmil.auto._pooled import *
from akt_pmil.auto._instance_trees import *
from akt_pmil.auto._landmarks import *
from akt_pmil.auto._witness import *
from benchmarks.design.tasks import all_tasks
from sklearn.metrics import average_precision_score
CACHE = Path("/tmp/auto_cache")

def candidates(data):
    found = cache(lambda s="standard", **k: find_landmarks(data, s, **k))
    def kw(s="standard", p=(0.1, 0.01), sharp=2, contrast=False, st=0, **k):
        L, P, U = found(s, **k)
        return fit_witness(data, L, p, sharp, contrast, U, (L.memberships, list(P)), st)
    def lw(s, p=(0.3, 0.03, 0.003), sharp=2, contrast=False):
        return fit_witness(data, data.scaling(s), p, sharp, contrast, found()[2] if data.is_large else None)
    c = {"pool": lambda: fit_pooled_ridges(data, ["mean", "rawmean", "extremes", "rawextremes", "sqrtextremes", "all"]),
         "lm-standard": lambda: fit_landmarks(data, found())}
    if data.is_large:
        for contrast in (0, 1):
            c[f"lw-standard-c{contrast}"] = lambda k=contrast: lw("standard", (0.01,), 2, k)
            c[f"kw-standard-c{contrast}"] = lambda k=contrast: kw("standard", (0.01,), 2, k)
        return c
    for s in ["standard", "range", "unscaled", "robust", "unit"]:
        c[f"d-{s}"] = lambda s=s: fit_distances(data, s, "set0 set1 set2 set1x meanmin meanmin2 meanminsq Lto Lfrom Lfromsq".split(), 7000)
    for s in ["standard", "unscaled", "robust", "unit"]:
        c[f"lw-{s}"] = lambda s=s: lw(s)
    c["lw-standard-s8"] = lambda: lw("standard", sharp=8)
    c["kw-standard"] = kw
    c["pt-three"] = lambda: fit_pooled_trees(data, "three", 0)
    c["pt-all.3"] = lambda: fit_pooled_trees(data, "all", 0.3)
    c["it"] = lambda: fit_instance_trees(data)
    return c

def main(patterns, candidates=candidates):
    CACHE.mkdir(exist_ok=True)
    for family, name, make in all_tasks():
        if not any(f"{family}.{name}.".startswith(p) for p in patterns): continue
        path, task = CACHE / f"{family}.{name}.pkl", make()
        y, reg = task.y[task.train], family.startswith("regress")
        groups = np.arange(len(y)) if task.groups is None else np.unique(task.groups[task.train], return_inverse=True)[1]
        shift, scale = (y.mean(), y.std()) if reg else (0, 1)
        data = Training([task.bags[i] for i in task.train], ((y - shift) / scale)[:, None], groups, reg, 0)
        test = [task.bags[i] for i in task.test]
        kept = pickle.loads(path.read_bytes()) if path.exists() else {"y": data.Y[:, 0], "groups": groups, "y_test": (task.y[task.test] - shift) / scale, "views": {}, "seconds": {}}
        for key, fit in candidates(data).items():
            if key in kept["seconds"]: continue
            start = time.process_time()
            model, names, held_out = fit()
            scores = model.score_bags(test)
            kept["seconds"][key] = time.process_time() - start
            inst = np.concatenate([model.score_instances(b) for b in test]).astype(np.float32) if task.truth and hasattr(model, "score_instances") else None
            for i, view in enumerate(names):
                kept["views"][f"{key}:{view.split(' (')[0]}"] = held_out[:, i, 0], scores[:, i, 0], None if inst is None else inst[:, i, 0]
        if task.truth: kept["truth"] = np.concatenate([task.truth[i] for i in task.test]).astype(bool)
        path.write_bytes(pickle.dumps(kept))
        print(family, name, {k: round(v, 2) for k, v in kept["seconds"].items()}, flush=True)
if __name__ == "__main__":
    main(sys.argv[1:])

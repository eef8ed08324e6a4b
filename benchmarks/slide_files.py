"""Reading a folder of slide features, against a bare loop over the same HDF5 files."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measure import Row, in_new_process, peak_gb, timed

N_SLIDES = 200


def write_slides(folder: Path, n_slides: int, n_patches: int = 5000, n_features: int = 768) -> Path:
    """Write simulated slides to ``folder/features``, and return the path of their labels file.

    A patient has two slides. Patches are uniform noise, and 2% of a positive slide's are shifted.
    """
    import h5py

    rng = np.random.default_rng(0)
    shift = rng.normal(0, 0.15, n_features).astype(np.float32)
    coords = 256 * np.column_stack(np.divmod(np.arange(n_patches), int(n_patches**0.5)))
    (folder / "features").mkdir(parents=True, exist_ok=True)
    lines = ["slide_id,case_id,label\n"]
    for slide in range(n_slides):
        patient = slide // 2
        features = rng.random((n_patches, n_features), np.float32)
        features[: n_patches // 50] += shift * (patient % 2)
        with h5py.File(folder / f"features/slide_{slide:03}.h5", "w") as file:
            file["features"], file["coords"] = features, coords
        lines.append(f"slide_{slide:03},case_{patient:03},{patient % 2}\n")
    (folder / "labels.csv").write_text("".join(lines))
    return folder / "labels.csv"


def _read(method: str, labels: Path) -> Row:
    import h5py

    from akt_pmil import read_bags

    folder = labels.with_name("features")

    def bare_loop() -> int:
        slides = []
        for path in sorted(folder.iterdir()):
            with h5py.File(path) as file:
                slides.append((file["features"][:], file["coords"][:]))
        return sum(features.nbytes for features, _ in slides)

    def ours() -> int:
        data = read_bags(folder, labels=labels, group_column="case_id")
        return sum(bag.nbytes for bag in data.bags)

    job = ours if method == "read_bags" else bare_loop
    job()  # A virtual machine is slow to hand out memory for the first time.
    n_bytes, seconds = timed(job)
    return {"method": method, "gb": n_bytes / 1e9, "seconds": seconds, "peak_gb": peak_gb()}


def slide_files() -> list[Row]:
    """Read 3 GB of slides, and a tenth of that, from files that the system has cached."""
    rows = []
    for n_patches in 500, 5000:
        with TemporaryDirectory() as folder:
            labels = write_slides(Path(folder), N_SLIDES, n_patches)
            pair = [in_new_process(_read, method, labels) for method in ("h5py loop", "read_bags")]
        for row in pair:
            full = {"patches": n_patches, **row, "ratio": row["seconds"] / pair[0]["seconds"]}
            rows.append({k: round(x, 2) if isinstance(x, float) else x for k, x in full.items()})
    return rows


PARTS = {"slide_files": slide_files}

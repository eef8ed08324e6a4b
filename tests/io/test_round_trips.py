"""Random bags come back the same from every format, in any order of columns, rows and bags."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from akt_pmil.io import read_bags, write_bags

NEEDS = {"parquet": "pyarrow", "xlsx": "openpyxl", "h5": "h5py", "pt": "torch"}
FEATURES = ["CD4+", "CD4-", "size"]


def random_table(rng):
    names = rng.permutation(["007", "7b", "a.1", "a.10", "é", "TCGA-01.X9", "s_1", "1e3"])
    bags = rng.permutation(np.repeat(np.arange(8), rng.integers(1, 5, 8)))
    kinds = [[0, 1], ["normal", "tumour", "other"], rng.normal(size=8).round(6)]
    labels = rng.permutation(np.resize(kinds[rng.integers(3)], 8))
    table = pd.DataFrame(rng.normal(size=(len(bags), 3)).round(9), columns=FEATURES)
    return table.assign(bag=names[bags], label=labels[bags], patient=[f"p{i // 3}" for i in bags])


def shuffled(table, rng):
    return table.iloc[rng.permutation(len(table)), rng.permutation(table.shape[1])]


def assert_same(data, table, groups=True):
    order = [data.feature_names.index(x) for x in FEATURES] if data.feature_names else [0, 1, 2]
    assert sorted(data.ids) == sorted(set(table.bag))
    for index, name in enumerate(data.ids):
        rows = table[table.bag == name]
        assert sorted(data.bags[index][:, order].tolist()) == sorted(rows[FEATURES].values.tolist())
        assert data.labels[index] == rows.label.iloc[0]
        assert not groups or data.groups[index] == rows.patient.iloc[0]


def write_table(table, path):
    if path.suffix == ".parquet":
        table.to_parquet(path)
    elif path.suffix == ".xlsx":
        table.to_excel(path, index=False)
    else:
        table.to_csv(path, sep="\t" if path.suffix == ".tsv" else ",", index=path.suffix == ".gz")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "kind", ["csv", "tsv", "csv.gz", "csv.bz2", "csv.xz", "csv.zip", "parquet", "xlsx"]
)
def test_tables_and_labels_files(tmp_path, kind, seed):
    pytest.importorskip(NEEDS.get(kind, "pandas"))
    rng = np.random.default_rng(seed)
    table, path, labels = random_table(rng), tmp_path / f"a.{kind}", tmp_path / f"labels.{kind}"
    write_table(shuffled(table, rng), path)
    write_bags(tmp_path / "a.npz", read_bags(path, group_column="patient"))
    assert_same(read_bags(tmp_path / "a.npz", group_column="patient"), table)
    write_table(shuffled(table[["bag", *FEATURES]], rng), path)
    write_table(shuffled(table.drop(columns=FEATURES).drop_duplicates(), rng), labels)
    assert_same(read_bags(path, labels=labels, group_column="patient"), table)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["h5", "npy", "npz", "pt", "csv"])
def test_folders(tmp_path, kind, seed):
    library = pytest.importorskip(NEEDS.get(kind, "pandas"))
    rng = np.random.default_rng(seed)
    table = random_table(rng)
    for name, rows in table.groupby("bag"):
        path, X = tmp_path / f"{name}.{kind}", rows[FEATURES].to_numpy(copy=True)
        if kind == "h5":
            with library.File(path, "w") as file:
                file.create_dataset("features", data=X, chunks=(1, 3))
        elif kind == "pt":
            library.save(library.from_numpy(X), path)
        elif kind == "csv":
            shuffled(rows[FEATURES], rng).to_csv(path, index=False)
        else:
            (np.save if kind == "npy" else np.savez_compressed)(path, X)
    labels = shuffled(table.drop(columns=FEATURES).drop_duplicates(), rng)
    assert_same(read_bags(tmp_path, labels=labels, group_column="patient"), table)


@pytest.mark.parametrize("seed", range(4))
def test_the_formats_of_the_classic_benchmarks(tmp_path, seed):
    table = random_table(np.random.default_rng(seed))
    rows = table[["bag", *FEATURES, "label"]].to_csv(header=False, index=False, lineterminator="\n")
    inner = "".join(f"@attribute '{name}' numeric\n" for name in FEATURES)
    head = "@relation r\n@attribute id string\n{}@attribute class string\n@data\n"
    nested = "".join(
        f"{name},{own[FEATURES].to_csv(header=False, index=False)!r},{own.label.iloc[0]}\n"
        for name, own in table.groupby("bag")
    )
    sparse = (f"0:{x[3]}:{x[4]} 3:{x[2]} 1:{x[0]} 2:{x[1]}\n" for x in table.to_numpy())
    texts = {
        "flat.arff": head.format(inner) + rows,
        "nested.arff": head.format(f"@attribute bag relational\n{inner}@end bag\n") + nested,
        "a.data": rows.replace("\n", ". | a note\n"),
        "a.names": "x.\nid: a.\n" + "".join(f"{name}: continuous.\n" for name in FEATURES),
        "a.svm": "".join(sparse),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    columns = {"bag_ids": table.bag.tolist(), "labels": table.label.tolist()}
    savemat(tmp_path / "a.mat", {"features": table[FEATURES].to_numpy(), **columns})
    for name in *texts, "a.mat":
        assert_same(read_bags(tmp_path / name), table, groups=False)

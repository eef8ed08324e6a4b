"""ARFF, C4.5, svmlight, MATLAB and .npz files."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat
from scipy.io.matlab import MatlabOpaque
from sklearn.datasets import load_svmlight_file

from akt_pmil.datasets import make_bags
from akt_pmil.io import read_bags, write_bags
from akt_pmil.io.formats import _matlab
from akt_pmil.io.formats._archive import write_archive

BAGS = [[[1.5, 2], [5, 0]], [[-3, 4]], [[7, 8]]]
RELATIONAL = r"""% a comment
@RELATION 'three bags'
@attribute 'bag name' {'a, b',c,d}
@attribute bag relational
  @attribute u numeric
  @attribute v real
@end bag
@attribute class {0,1}
@DATA
'a, b',"1.5,2\n5,0",1

c, '-3,4', 0 % a remark
d,"7,8",0
"""
FLAT = """@relation flat
@attribute compound string
@attribute u numeric
@attribute v numeric
@attribute active {0,1}
@data
a,1.5,2,1
c,-3,4,0
a,5,0,1
d,7,8,0
"""
SVMLIGHT = "# a comment\n0:a:1 1:1.5 2:2\n1:b:0 1:-3 2:4\n2:a:1 1:5\n3:c:0 2:8 1:7 # a remark\n"


def assert_expected(data):
    assert [bag.tolist() for bag in data.bags] == BAGS
    assert data.labels.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    "name",
    [
        "arff_flat/musk1.arff",
        "arff_relational/musk1.arff",
        "c45/musk1.data",
        "mat/musk1.mat",
        "csv/musk1.csv",
    ],
)
def test_the_five_musk1_files_agree(mirror, name):
    table = np.loadtxt(mirror / "formats/csv/musk1.csv", delimiter=",")
    data = read_bags(mirror / "formats" / name)
    sizes = [len(bag) for bag in data.bags]
    assert (len(sizes), data.labels.sum()) == (92, 47)
    np.testing.assert_array_equal(np.concatenate(data.bags), table[:, 2:])
    np.testing.assert_array_equal(np.repeat(np.arange(1, 93), sizes), table[:, 1])
    np.testing.assert_array_equal(np.repeat(data.labels, sizes), table[:, 0])


def test_elephant_agrees_with_scikit_learns_reader(mirror, tmp_path):
    path = mirror / "formats/svmlight/elephant.data"
    plain = [line.split(":", 2)[2] for line in path.read_text().splitlines()[1:]]
    (tmp_path / "plain").write_text("\n".join(plain))
    X, _ = load_svmlight_file(tmp_path / "plain")
    data = read_bags(path)
    assert (len(data.bags), (data.labels > 0).sum()) == (200, 100)
    np.testing.assert_array_equal(np.concatenate(data.bags), X.toarray())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.arff", RELATIONAL),
        ("a.txt", RELATIONAL),
        ("a.ARFF", FLAT),
        ("a.arff", FLAT.replace(",", " ").replace("{0 1}", "{0,1}")),
        ("a.arff", RELATIONAL.replace('"1.5,2\\n5,0",1', '"1.5 2\\n5  0" 1 {1}')),
        ("a.data", "| Musk; clean\na,1.5,2,1. | note\na,5,0,1.|a;b\nb\\,2,-3,4,0.\nc,7,8,0\n"),
        ("a.svm", SVMLIGHT),
        ("a.data", "4 2\n" + SVMLIGHT),
        ("a.svm", SVMLIGHT.replace(" 1:", " 0:").replace(" 2:", " 1:")),
        ("a.data", "a,a_1,1.5,2,1.\na,a_2,5,0,1.\nb,b_1,-3,4,0.\nc,c_1,7,8,0.\n"),
    ],
)
def test_text_formats(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert_expected(read_bags(tmp_path / name))


def test_c45_names_say_which_columns_are_not_features(tmp_path):
    names = (
        "0,1.\nbag_id: 1,2,3.\ninstance_id: 1,2,3,4.\nu: continuous.\nv: continuous.\nw: ignore."
    )
    (tmp_path / "a.names").write_text(names)
    (tmp_path / "a.data").write_text("1,1,1.5,2,9,1.\n1,2,5,0,9,1.\n2,3,-3,4,9,0.\n3,4,7,8,9,0.\n")
    assert_expected(read_bags(tmp_path / "a.data"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.arff", RELATIONAL.replace("5,0", "5,?"), "line 10: .* 'v' holds '.'"),
        ("a.arff", RELATIONAL.replace("5,0", "5"), "line 10: expected 2 values but found 1"),
        ("a.arff", RELATIONAL.replace('"7,8"', "?"), "line 13: bag 'd' has no instances"),
        ("a.arff", RELATIONAL.replace('"7,8"', '"7,8'), "line 13: a quotation mark"),
        ("a.arff", FLAT.replace("d,7,8,0", "{1 7}"), "line 10: sparse ARFF"),
        ("a.arff", FLAT.partition("@data")[0], "no @data"),
        ("a.svm", SVMLIGHT.replace("2:a:1", "2:a:0"), "line 4: bag 'a' has conflicting"),
        ("a.svm", SVMLIGHT.replace("1:5", "1:x"), "line 4: expected"),
        ("a.svm", SVMLIGHT.replace("1:5", "1:5 1:6"), "line 4: .* given twice"),
        ("a.svm", SVMLIGHT.replace("1:5", "99999999999:5"), "line 4: .* up to 10,000,000"),
        ("a.svm", "5 2\n" + SVMLIGHT, "announces 5 instances"),
        ("a.mat", FLAT * 3, "not a MATLAB file"),
        ("a.npz", FLAT, "a.npz is damaged"),
        ("a.xlsx", "", "not an Excel workbook"),
        ("a.xls", "", "workbook, which is not read"),
        ("a.rda", "", "an R data file, which is not read"),
        ("a.pkl", "", "a pickle, which is not read"),
        ("a.h5", FLAT, "damaged, or is not a file of features"),
        ("a.npy", FLAT, "damaged, or is not a file of features"),
        ("a.parquet", FLAT, "not a Parquet file"),
        ("a.csv.gz", FLAT, "a.csv.gz is damaged"),
        ("a.csv.xz", FLAT, "a.csv.xz is damaged"),
        ("a.csv.bz2", FLAT, "a.csv.bz2 is damaged"),
        ("a.zip", FLAT, "a.zip is damaged"),
        ("a.svm", SVMLIGHT.replace("1:5", "1:nan"), "line 4: .* not a finite number"),
    ],
)
def test_faults_are_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        read_bags(tmp_path / name)


def cells(*columns):
    array = np.empty((len(columns[0]), len(columns)), dtype=object)
    for i, j in np.ndindex(array.shape):
        array[i, j] = np.array(columns[j][i])
    return array


X = np.concatenate(BAGS)
MATLAB = {
    "instance labels": {
        "features": sparse.csc_array(X),
        "bag_ids": [1, 1, 2, 3],
        "labels": [1, 1, 0, 0],
    },
    "bag labels": {"X": X, "bag": ["a", "a", "bb", "c"], "y": [1, 0, 0]},
    "cells with labels": {"data": cells(BAGS, [1, 0, 0])},
    "cells beside labels": {"bags": cells(BAGS).T, "labels": [1, 0, 0]},
    "one matrix": {"table": np.column_stack([[1, 1, 0, 0], [1, 1, 2, 3], X])},
}


@pytest.mark.parametrize("variables", MATLAB.values(), ids=MATLAB)
def test_matlab_layouts(tmp_path, variables):
    savemat(tmp_path / "a.mat", variables)
    assert_expected(read_bags(tmp_path / "a.mat"))


def test_labels_in_the_last_column_of_matlab_bags_do_not_become_a_feature(tmp_path):
    bags = [np.column_stack([bag, own]) for bag, own in zip(BAGS, [[0, 1], [0], [0]], strict=True)]
    savemat(tmp_path / "a.mat", {"data": cells(bags, [1, 0, 0])})
    with pytest.warns(UserWarning, match="last column"):
        assert_expected(read_bags(tmp_path / "a.mat"))


def test_an_unknown_matlab_layout_lists_the_variables(tmp_path):
    savemat(tmp_path / "a.mat", {"alpha": X, "beta": 1})
    with pytest.raises(ValueError, match="found alpha, beta"):
        read_bags(tmp_path / "a.mat")


def test_npz_keeps_everything(tmp_path):
    data = make_bags(6, random_state=0)
    data = replace(data, labels=np.array([*"ababéa"], dtype=object), feature_names=("u", "v"))
    coords = [None, *(bag[:, :2] for bag in data.bags[1:])]
    names = np.array([*"ppqqrr"])
    full = replace(data, groups=names, folds=names, coords=coords)
    several = replace(data, labels=np.eye(6, 2, dtype=int), label_names=("in", "out"))
    for version, own in (1, data), (2, full), (2, several):
        write_bags(tmp_path / "a.npz", own)
        np.testing.assert_equal(vars(read_bags(tmp_path / "a.npz")), vars(own))
        with np.load(tmp_path / "a.npz") as arrays:
            assert arrays["version"] == version


def test_npz_refuses_what_it_could_not_read_back(tmp_path):
    with pytest.raises(ValueError, match="labels has 2 entries, but needs 6"):
        write_bags(tmp_path / "a.npz", replace(make_bags(6), labels=[0, 1]))
    assert not list(tmp_path.iterdir())


def test_a_newer_npz_is_refused(tmp_path):
    write_archive(tmp_path / "a.npz", "bag", 3, {})
    with pytest.raises(ValueError, match=r"version 3.*upgrade"):
        read_bags(tmp_path / "a.npz")


def test_arff_weights_are_not_features(tmp_path):
    flat = FLAT.replace("a,5,0,1", "a,5,0,1,{2}")
    for text in flat, RELATIONAL.replace("5,0", "5,0,{2}"), RELATIONAL.replace("0 %", "0, {.5} %"):
        (tmp_path / "a.arff").write_text(text)
        with pytest.warns(UserWarning, match="weights"):
            assert_expected(read_bags(tmp_path / "a.arff"))


SCENES = r"""@relation scenes
@attribute id {a,b,c}
@attribute bag relational
  @attribute u numeric
  @attribute v numeric
@end bag
@attribute indoor {0,1}
@attribute outdoor {0,1}
@data
a,"1.5,2\n5,0",1,0
b,"-3,4",0,1
c,"7,8",0,0
"""


@pytest.mark.parametrize("kind", ["{0,1}", "numeric"])
def test_attributes_after_the_bag_are_its_labels(tmp_path, kind):
    (tmp_path / "a.arff").write_text(SCENES.replace("{0,1}", kind))
    data = read_bags(tmp_path / "a.arff")
    assert (data.label_names, data.feature_names) == (("indoor", "outdoor"), ("u", "v"))
    assert data.labels.tolist() == [[1, 0], [0, 1], [0, 0]]
    assert_expected(read_bags(tmp_path / "a.arff", label_column="indoor"))
    assert read_bags(tmp_path / "a.arff", label_column=False).feature_names == ("u", "v")


def test_a_flat_arff_file_may_end_in_several_labels(tmp_path):
    head = FLAT.partition("@data")[0] + "@attribute toxic {0,1}\n@data\n"
    (tmp_path / "a.arff").write_text(head + "a,1,2,1,0\na,3,4,1,0\nb,5,6,0,1\nb,7,8,0,1\n")
    assert read_bags(tmp_path / "a.arff").label_names == ("active", "toxic")
    assert read_bags(tmp_path / "a.arff", label_column="toxic").feature_names == ("u", "v")


def test_a_matlab_object_is_named(tmp_path, monkeypatch):
    # SciPy cannot write an object, so this is what it gives for one.
    opaque = MatlabOpaque(np.zeros(1, [("s0", "O"), ("s1", "O"), ("s2", "O"), ("arr", "O")]))
    savemat(tmp_path / "a.mat", {})
    for variables in {"None": opaque}, {"X": X, "bag": np.array([1, 1, 2, 3]), "labels": opaque}:
        monkeypatch.setattr(_matlab, "loadmat", lambda file, found=variables: found)
        with pytest.raises(ValueError, match="holds a MATLAB object"):
            read_bags(tmp_path / "a.mat")


def test_a_wide_svmlight_file_takes_memory_in_step_with_its_values(tmp_path):
    (tmp_path / "a.svm").write_text("0:a:1 1:2\n1:b:0 1000000:3\n")
    tracemalloc.start()
    data = read_bags(tmp_path / "a.svm")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (data.bags[0][0, 0], data.bags[1][0, -1]) == (2, 3)
    assert peak < 3 * 16e6


@pytest.mark.parametrize("comments", [True, False])
def test_the_hockey_file_has_200_features(mirror, tmp_path, comments):
    lines = (mirror / "formats/commented/rec_sport_hockey.txt").read_text().splitlines()
    (tmp_path / "a.txt").write_text("\n".join(lines if comments else lines[6:]))
    with pytest.warns(UserWarning) as caught:
        data = read_bags(tmp_path / "a.txt")
    assert ["3rd" in str(caught[0].message), "4th" in str(caught[1].message)] == [True, True]
    table = np.loadtxt(lines[6:])
    np.testing.assert_array_equal(np.concatenate(data.bags), table[:, 4:])
    np.testing.assert_array_equal(np.concatenate(data.instance_labels), table[:, 3])

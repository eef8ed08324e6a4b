"""Split files, in CLAM's two forms."""

import os

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import cross_val_score

from akt_pmil.bags import BagData
from akt_pmil.io import read_splits

pytestmark = pytest.mark.filterwarnings("error")

DATA = BagData([np.eye(2)] * 4, np.array([1, 0, 1, 0]), np.array([*"abcd"]))
LISTS = ",train,val,test\n0,d,,b\n1,a,,\n2,c,,\n"
FLAGS = """,train,val,test
d,True,False,False
b,False,False,True
a,True,False,False
c,True,False,False
"""


@pytest.fixture
def read(tmp_path):
    def read(text, data=DATA):
        (tmp_path / "splits_0.csv").write_text(text)
        return as_lists(read_splits(tmp_path / "splits_0.csv", data))

    return read


def as_lists(splits):
    return [(train.tolist(), test.tolist()) for train, test in splits]


FORMS = {
    "lists": LISTS,
    "flags": FLAGS,
    "no row numbers": "Test;Train\nb;d\n;a\n;c\n",
    "short rows": "train,test\nd,b\na\nc\n",
    "a title and extensions": "Fold 1\n\ntrain,test\nd.svs,b.svs\na.svs,NA\nc.svs,NA\n",
    "numbers as flags": "case_id,slide_id,train,test\np,d,1,\np,b,0,1\nq,a,1.0,0\nq,c,1,0\n",
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_split(read, text):
    assert read(text) == [([0, 2, 3], [1])]


def test_numeric_ids_are_not_row_numbers_or_flags(read):
    data = BagData(DATA.bags, DATA.labels, np.array(["10", "0", "2", "1"]))
    assert read(",train,test\n0,10,0.0\n1,2,1.0\n", data) == [([0, 2], [1, 3])]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("train,val,test\na,c,b\n,d,\n", "val .* neither training nor testing"),
        ("train,test\na,b\n", "2 bags are in no split: 'c', 'd'"),
    ],
)
def test_bags_that_are_left_out_are_reported(read, text, warning):
    with pytest.warns(UserWarning, match=warning):
        assert read(text) == [([0], [1])]


def test_ids_without_bags_are_counted(read):
    with pytest.warns(UserWarning, match="2 listed ids have no bag: 'B', 'x'"):
        assert read(LISTS + "3,x,,\n4,B,,\n") == [([0, 2, 3], [1])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LISTS + "3,b.svs,,\n", "lists 'b' in train and test"),
        ("train,test\na,x\n", "no bag under test: it lists 'x'"),
        ("slide,fold\na,0\nb,1\n", "not a split file.*--fold-column"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_folder_is_read_in_natural_order_and_each_split_once(tmp_path):
    files = {"10": "train,test\na,b\nd,c\n", "2": LISTS, "2_bool": FLAGS, "3_bool": FLAGS}
    for name, text in (files | {"2_descriptor": ",train,val,test\nLUAD,9,1,1\n"}).items():
        (tmp_path / f"splits_{name}.csv").write_text(text)
    splits = read_splits(tmp_path, DATA)
    assert as_lists(splits) == [([0, 2, 3], [1]), ([0, 2, 3], [1]), ([0, 3], [1, 2])]
    scores = cross_val_score(DummyClassifier(), DATA.bags, DATA.labels, cv=splits)
    assert scores.tolist() == [0, 0, 0.5]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_before_it_is_opened(tmp_path):
    os.mkfifo(tmp_path / "splits.csv")
    with pytest.raises(ValueError, match="is a stream"):
        read_splits(tmp_path / "splits.csv", BagData([np.eye(2)], None, np.array(["a"])))

"""Long tables, from files and data frames."""

import re

import numpy as np
import pandas as pd
import pytest

from akt_pmil.io import align_features, match_names, read_bags

CLEAN = "bag,label,u,v\na,1,1.5,2\nb,0,-3,4\na,1,5,6.25\nc,0,7,8\n"
BAGS = [[[1.5, 2], [5, 6.25]], [[-3, 4]], [[7, 8]]]


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "bags.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_bags(path, **options)

    return read


def rearranged(order, header=True):
    rows = [line.split(",") for line in CLEAN.splitlines()[not header :]]
    return "".join(",".join(row[i] for i in order) + "\n" for row in rows)


def content(data):
    labels = None if data.labels is None else data.labels.tolist()
    return data.ids.tolist(), labels, [bag.tolist() for bag in data.bags]


UNTIDY = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "  "),
    "space after commas": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "title": '"Bags, by weight\nBags:,3\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "comments": "% Column1: Bag ID\n% Column2: Bag label, 0 or 1\n" + CLEAN,
    "comments, spaces": "% Bag ID\n% 1 2 3\n" + rearranged([0, 1, 2, 3], False).replace(",", " "),
    "numpy's header": "# " + CLEAN.replace(",", " "),
    "a caption": CLEAN.replace("u,v", "[features]"),
    "a caption with dots": rearranged([0, 2, 3, 1]).replace("u,v", "f1...fn"),
    "joined files": CLEAN.replace("c,0", "bag,label,u,v\nc,0"),
    "other names": CLEAN.replace("bag,label", "Bag ID ,CLASS"),
    "an unknown name": CLEAN.replace("bag,label", "compound,label"),
    "numbers as names": CLEAN.replace("u,v", "400.5,401"),
    "typographic minus": CLEAN.replace("-", "−"),
    "brackets": CLEAN.replace("-3", "(3)"),
    "labels with a point": CLEAN.replace("a,1,5", "a,1.0,5"),
    "row numbers": "".join(f"{i or ''},{x}\n" for i, x in enumerate(CLEAN.splitlines())),
    "keys last": rearranged([2, 3, 1, 0]),
    "no header, bag first": rearranged([0, 1, 2, 3], header=False),
    "no header, label first": rearranged([1, 0, 2, 3], header=False),
    "no header, label last": rearranged([0, 2, 3, 1], header=False),
    "no header, a title": "Export of 2020\n\n" + rearranged([1, 0, 2, 3], header=False),
}


@pytest.mark.parametrize("text", UNTIDY.values(), ids=UNTIDY)
@pytest.mark.filterwarnings("error")
def test_untidy_tables_read_as_the_clean_one(read, text):
    assert content(read(text)) == (["a", "b", "c"], [1, 0, 0], BAGS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("a,1,5", "a,0,5"), "line 4: bag 'a' has conflicting labels, 0 .* line 2"),
        ("1,7,.1,0\n0,7,.2,0\n0,8,.3,0\n1,9,.4,0\n", "line 2: bag '7' has conflicting"),
        ("Title\n\n" + CLEAN.replace("-3", "n/a"), "line 5: .* column 'u' holds 'n/a'"),
        ("1,a,oops,2\n1,a,1,2\n0,b,3,4\n0,c,3,4\n", "line 1: .* 3rd column holds 'oops'"),
        (CLEAN.replace("-3", "inf"), "line 3: .* not a finite number"),
        (CLEAN.replace("-3", ""), "line 3: .* is empty"),
        (CLEAN.replace("-3,4", "-3"), "line 3: .* 'v' is empty"),
        (CLEAN.replace("-3", "-3,9"), "line 3: expected 4 values but found 5"),
        (CLEAN.replace("-3", '"-3'), "line 3: .* quotation marks"),
        (CLEAN.replace("b,0", ",0"), "line 3: the bag id"),
        (CLEAN.replace("b,0", "b" * 1001 + ",0"), "line 3: .* at most 1,000 characters"),
        (CLEAN + "Total,,10.5,20.25\n", "line 6: the label.* is missing"),
        ("bag\tu\na\t1,234\nb\t5\n", "line 2: .* thousands separator"),
        ("bag;label;u\na;1,234;1\nb;5;2\n", "'label' holds '1,234'.* thousands separator"),
        ("bag;u;v\na;0,5;1.234\n", "line 2: .* decimal commas"),
        ("bag;u;v\na;0,5;1,234.5\n", "line 2: .* decimal commas"),
        ("bag;u\na;1,234.5\nb;12,34.5\n", "line 3: .* holds '12,34.5'"),
        ("bag,label,u,v\na,1,1,5%\nb,0,2,7%\n", "line 2: .* holds '5%'"),
        (CLEAN.replace("bag,label", "compound,active"), "'compound', 'active'.*--label-column"),
        ("sample,donor_id,disease,PC1\na,1,x,.1\na,1,x,.2\nb,2,y,.3\n", "--label-column"),
        ("tile,wsi,label,u\nt1,a,1,.1\nt2,a,1,.2\nt3,b,0,.3\n", "'tile', 'wsi'.*--bag-column"),
        ("patient,biopsy,label,u\np,a,1,.1\np,b,0,.2\n", "'patient' is not the bag.*--bag-column"),
        (CLEAN.replace("b,0", '"b\n",0').replace("7,8", "7,"), "line 6: .* is empty"),
        (CLEAN.replace("b,0", "\n,,\nb,0").replace("7,8", "7,inf"), "line 7: .* not a finite"),
        (CLEAN + "see above\n", "line 6: expected 4 values but found 1"),
        ("bag,label,class,u\na,1,1,2\n", "same role"),
        ("1,1,0.5\n0,2,0.7\n", "cannot tell the bag and label columns"),
        ("0.1,0.2\n0.3,0.4\n", "cannot tell the bag and label columns"),
        ("bag,label\na,1\n", "no column of numbers"),
        ("bag,label,u\n", "no rows"),
        ("", "no rows"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_ids_stay_as_written(read):
    ids = ["007", "7", "1e3", "NA", "=1+1", "12345678901234567890", "é, b"]
    text = "bag,label,u\n" + "".join(f'"{name}",{i % 2},{i}\n' for i, name in enumerate(ids))
    assert read(text).ids.tolist() == ids


def test_ids_that_look_alike_stay_apart_with_a_warning(read):
    with pytest.warns(UserWarning, match="line 4: the ids 'a' and 'A'"):
        assert len(read(CLEAN.replace("a,1,5", "A,1,5")).bags) == 4


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["+1", "-1", "1.0"], [1, -1, 1]),
        (["TRUE", "false", "True"], [True, False, True]),
        (["Yes", "no", "yes.", "Yes"], ["Yes", "no", "Yes", "Yes"]),
        (["?", "", "?"], None),
    ],
)
def test_labels(read, written, expected):
    text = "bag,label,u\n" + "".join(f"b{i},{label},1\n" for i, label in enumerate(written))
    assert repr(content(read(text))[1]) == repr(expected)


def test_a_column_of_remarks_is_left_out_with_a_warning(read):
    with pytest.warns(UserWarning, match="column 'note'"):
        assert content(read(CLEAN.replace("\n", ",note\n")))[2] == BAGS


def test_instance_columns_are_not_features(read):
    data = read("bag,instance_id,label,instance_label,x,y\na,1,1,0,3,4\nb,2,0,0,5,6\na,3,1,1,7,8\n")
    assert data.feature_names == ("x", "y")
    assert [own.tolist() for own in data.instance_labels] == [[0, 1], [0]]


@pytest.mark.parametrize("header", [True, False])
def test_a_table_without_labels(read, header):
    assert content(read(rearranged([0, 2, 3], header))) == (["a", "b", "c"], None, BAGS)


def test_columns_can_be_named(read):
    text = rearranged([2, 1, 3, 0]).replace("label", "sick").replace("bag", "who")
    assert content(read(text, bag_column="WHO", label_column="sick"))[1:] == ([1, 0, 0], BAGS)
    data = read(rearranged([2, 1, 3, 0], False), bag_column=-1, label_column=1, ignore_columns=[0])
    assert data.bags[0].tolist() == [[2], [6.25]]
    assert read("1,1,0.5\n2,0,0.7\n", label_column=False).bags[1].tolist() == [[0, 0.7]]
    with pytest.raises(ValueError, match="no column 'nobody': its columns are 'u', 'sick'"):
        read(text, bag_column="nobody")


@pytest.mark.parametrize("seed", range(20))
def test_random_tables_round_trip(read, seed):
    rng = np.random.default_rng(seed)
    ids = rng.permutation(np.repeat(np.arange(12), rng.integers(1, 6, 12)))
    labels = rng.permutation(np.arange(12) % rng.integers(2, 5))
    X = rng.normal(size=(len(ids), 3)) if seed % 2 else rng.integers(-99, 99, (len(ids), 3))
    frame = pd.DataFrame({"label": labels[ids], "bag": ids, **dict(zip("uvw", X.T, strict=True))})
    frame = frame[[[*frame], ["bag", "label", *"uvw"], ["bag", *"uvw", "label"]][seed % 3]]
    text = frame.to_csv(index=False, header=seed % 4 == 0, sep=rng.choice(list(",;\t")))
    order = pd.unique(ids)
    expected = [*map(str, order)], labels[order].tolist(), [X[ids == i].tolist() for i in order]
    assert content(read(text)) == expected
    assert content(read_bags(frame)) == expected
    assert content(read_bags(frame.set_index("bag"))) == expected


def test_a_fault_in_a_data_frame_names_its_row():
    frame = pd.DataFrame({"bag": ["a", "b"], "u": pd.array([1, None], "Int64")}, index=[10, 20])
    with pytest.raises(ValueError, match=r"row 20: .* 'u' is empty"):
        read_bags(frame)


@pytest.mark.parametrize(
    "cells",
    [
        "-1,234.5;1,500;0.25",
        "-1.234,5;1.500;0,25",
        "−1\u00a0234,5;1\u00a0500;0,250",
        "-1 234.5;1 500;0.250",
    ],
)
def test_one_clear_number_shows_how_thousands_are_separated(read, cells):
    assert read(f"bag;u;v;w\na;{cells}\n").bags[0].tolist() == [[-1234.5, 1500, 0.25]]


@pytest.mark.parametrize("word", ["Bag", "bags", "bag_id"])
@pytest.mark.parametrize("first", [0, 90])
def test_a_row_of_data_is_not_the_header(read, word, first):
    rows = [f"img{i // 3},{word if 0 <= i - first < 30 else 'Coat'},{i}.5,0.25" for i in range(180)]
    data = read("\n".join(rows))
    assert np.concatenate(data.bags)[:, 0].tolist() == [i + 0.5 for i in range(180)]
    assert (data.labels == word).sum() == 10


def test_a_caption_stands_for_the_features(read):
    rows = "".join(f"{i // 2}," + ",".join([f"{i}.5"] * 38) + "\n" for i in range(6))
    for options in {}, {"bag_column": "bag_id"}, {"bag_column": 0, "label_column": False}:
        data = read("bag_id, [features]\n" + rows, **options)
        assert ([bag.shape for bag in data.bags], data.feature_names) == ([(2, 38)] * 3, None)


def test_names_with_underscores_are_not_numbers(read):
    with pytest.warns(UserWarning, match="no number: the column 'well'"):
        assert read("bag,label,well,u\na,1,12_3,1\nb,0,4_5,2\n").feature_names == ("u",)


def test_labels_that_are_equal_only_as_numbers_stay_apart(read):
    with pytest.warns(UserWarning, match="'1.1', '1.10', which are read as distinct classes"):
        assert read("bag,label,u\na,1.1,1\nb,1.10,2\n").labels.tolist() == ["1.1", "1.10"]
    with pytest.warns(UserWarning, match="case is ignored in the labels 'Aa', 'aa'"):
        read("bag,label,u\na,Aa,1\nb,aa,2\n")


def test_measurements_as_labels_stay_numbers(read):
    assert read("bag;target;u\na;1.234,5;1\nb;-0,25;2\n").labels.tolist() == [1234.5, -0.25]
    with pytest.warns(UserWarning, match="'<5', which is not a finite number"):
        read("bag,target,u\na,7.5,1\nb,<5,2\nc,6,3\n")


def test_several_label_columns(read):
    text = "bag,sky,u,sea\na,1,5,no\nb,0,6,Yes\n"
    data = read(text, label_column=["sea", "sky"])
    assert (data.labels.tolist(), data.label_names) == ([[0, 1], [1, 0]], ("sea", "sky"))
    data = read(text.replace("sky", "label_sky").replace("sea", "label_sea"))
    assert (data.label_names, data.feature_names) == (("label_sky", "label_sea"), ("u",))


def test_positions_in_a_table_are_coordinates_and_features_until_ignored(read):
    text = "bag,label,x,y,u\na,1,3,4,5\n"
    assert read(text).feature_names == ("x", "y", "u")
    data = read(text, ignore_columns=["x", "y"])
    assert (data.feature_names, data.coords[0].tolist()) == (("u",), [[3, 4]])


def test_a_column_of_vectors_gives_the_features():
    frame = pd.DataFrame({"bag": ["a", "a"], "embedding": [np.ones(3), np.zeros(3)]})
    assert read_bags(frame).bags[0].tolist() == [[1, 1, 1], [0, 0, 0]]


def test_a_workbook_is_read_from_its_sheet_of_bags(tmp_path):
    pytest.importorskip("openpyxl")
    frame = pd.DataFrame({"bag": ["007", "NA"], "label": [1, 0], "u": [0.1, 2]})
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Notes": ["one", "two", "three"]}).to_excel(book, sheet_name="about")
        frame.to_excel(book, sheet_name="data", startrow=2, startcol=1, index=False)
    assert content(read_bags(tmp_path / "a.xlsx")) == (["007", "NA"], [1, 0], [[[0.1]], [[2]]])


def test_features_are_matched_by_name_with_their_signs(read):
    assert match_names(["CD4+", "CD4-", "Cell size"], ["cell_size", "cd4-", "cd4+"]) == [2, 1, 0]
    assert match_names(["a", "A", "1.5", "x>1"], ["A", "a", "15", "x<1"]) == [1, 0, None, None]
    data = read("bag,CD4-,CD4+\na,1,2\n")
    assert align_features(data, "new.csv", ["CD4+", "CD4-"], 2).bags[0].tolist() == [[2, 1]]
    with pytest.raises(ValueError, match="lacks 'CD4'; it adds 'CD4-'"):
        align_features(data, "new.csv", ["CD4+", "CD4"], 2)
    assert read("bag,CD4+,CD4-\na,1,2\n", ignore_columns="cd4-").feature_names == ("CD4+",)


def test_a_row_of_totals_that_could_be_a_bag_is_refused(read):
    with pytest.raises(ValueError, match="line 6 seems to hold totals"):
        read(CLEAN + "Total,2,10.5,20.25\n")


@pytest.mark.parametrize(
    "name", ["clean", "windows", "spaces", "decimal commas", "title", "quoted"]
)
def test_pandas_converts_the_features_of_the_usual_tables(read, name, monkeypatch):
    monkeypatch.delattr("akt_pmil.io.tables._columns.read_numbers")
    assert content(read(UNTIDY[name] + "\n\n"))[2] == BAGS


@pytest.mark.parametrize("stem", ["b", "bag number ", "é" * 7, "x" * 200])
def test_ids_may_grow_after_the_first_rows_and_differ_in_any_byte(read, stem):
    ids = ["a"] * 150 + [f"{stem}{i % 11}{stem}{i % 7}" for i in range(200)]
    data = read("bag,u\n" + "".join(f"{name},{i}.5\n" for i, name in enumerate(ids)))
    assert data.ids.tolist() == list(dict.fromkeys(ids))
    assert data.bags[1].ravel().tolist() == [150.5, 227.5, 304.5]


def test_ids_that_share_their_first_or_last_bytes_stay_apart(read):
    ids = [f"{i % 3}-of-the-{i % 5}-slides-{i % 2}" for i in range(60)]
    data = read("bag,u\n" + "".join(f"{name},{i}.5\n" for i, name in enumerate(ids)))
    assert (data.ids.tolist(), data.bags[29].ravel().tolist()) == (ids[:30], [29.5, 59.5])


def test_what_comes_after_the_first_rows_still_counts(read):
    start = "bag;label;u;v\n" + "1;1;1.500;2\n" * 150
    assert read(start + "01;0;1.002.500;0,5\n").bags[0][0].tolist() == [1500, 2]
    assert read(start + "01;0;2.500;0.5\n").ids.tolist() == ["1", "01"]
    with pytest.raises(ValueError, match="line 152: expected 4 values but found 5"):
        read(start + "2;0;1;2;3\n")
    with pytest.raises(ValueError, match="line 152: expected 4 values but found 7"):
        read(start + "2;0;1;2;;;3\n")
    with pytest.raises(ValueError, match=r"line 152: .* quotation marks"):
        read(start + '"2;0;1;2\n"3";0;1;2\n')
    with pytest.raises(ValueError, match=r"line 154: .* is empty"):
        read(start + '"2\n";0;1;2\n3;0;;2\n')


def test_a_repeated_header_of_wavelengths_is_no_bag(read):
    assert read("bag,400,401\na,1,2\nbag,400,401\nb,3,4\n").ids.tolist() == ["a", "b"]

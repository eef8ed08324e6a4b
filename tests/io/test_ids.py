"""Ids, folds and labels stay out of the features."""

import numpy as np
import pandas as pd
import pytest

from akt_pmil.io import read_bags

pytestmark = pytest.mark.filterwarnings("error")

SLIDE = np.repeat(np.arange(12), 2)
PATIENT = SLIDE // 3
TABLE = pd.DataFrame({"slide_id": SLIDE, "label": SLIDE % 2, "u": np.linspace(0, 1, 24)})


@pytest.mark.parametrize(
    "name",
    [
        "case_id",
        "patient_id",
        "Patient",
        "PatientID",
        "subject_no",
        "USUBJID",
        "scaffold",
        "murcko_scaffold",
        "site",
        "tissue_source_site",
        "case_submitter_id",
        "bcr_patient_barcode",
        "donor",
        "hospital",
        "MRN",
    ],
)
@pytest.mark.parametrize("values", [PATIENT, [f"p{i}" for i in PATIENT]], ids=["numbers", "text"])
def test_a_shared_id_is_the_group_or_draws_a_warning(name, values):
    table = TABLE.assign(**{name: values})
    with pytest.warns(UserWarning, match=f"'{name}' looks like .* not the group"):
        data = read_bags(table)
    assert (data.feature_names, len(data.bags), data.groups) == (("u",), 12, None)
    data = read_bags(table, group_column=name)
    assert (data.feature_names, data.groups.tolist()) == (("u",), [*map(str, values[::2])])
    assert read_bags(table, group_column=False).feature_names == ("u",)


@pytest.mark.parametrize(
    "name",
    [
        "patient_age",
        "n_sites",
        "num_site",
        "binding_site",
        "age_group",
        "case_count",
        "scaffold_size",
        "lipid",
        "centroid",
        "is_case",
        "center_x",
        "refractive_index",
    ],
)
def test_real_features_raise_no_alarm(name):
    assert read_bags(TABLE.assign(**{name: PATIENT})).feature_names == ("u", name)


def test_a_name_alone_does_not_make_an_id():
    table = TABLE.assign(site=np.arange(24) % 5, center=PATIENT + 0.5)
    assert read_bags(table).feature_names == ("u", "site", "center")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("site", PATIENT),
        ("index", np.linspace(1, 2, 24)),
        ("index", np.arange(24) ** 2),
        ("tile_id", np.arange(24)),
        ("fold", PATIENT),
        ("label_2", PATIENT % 2),
    ],
)
def test_a_column_that_is_left_out_is_named_and_can_be_kept(name, values):
    table = TABLE.assign(**{name: values})
    with pytest.warns(UserWarning, match=f"'{name}'.*keep_columns"):
        assert read_bags(table).feature_names == ("u",)
    assert read_bags(table, keep_columns=[name]).feature_names == ("u", name)


def test_row_numbers_are_left_out_quietly():
    assert read_bags(TABLE.reset_index()).feature_names == ("u",)


def test_ignoring_the_patient_does_not_silence_the_warning():
    with pytest.warns(UserWarning, match="'patient_id' looks like"):
        read_bags(TABLE.assign(patient_id=PATIENT), ignore_columns=["patient_id"])


def test_the_group_is_not_taken_for_the_bag():
    table = TABLE.rename(columns={"slide_id": "sample_id"}).assign(patient_id=PATIENT)
    assert len(read_bags(table, group_column="patient_id").bags) == 12


def test_a_copy_of_the_label_is_named():
    with pytest.warns(UserWarning, match="'outcome' gives every label away"):
        read_bags(TABLE.assign(outcome=5 - 2 * TABLE.label))


def test_groups_and_folds_are_one_for_each_bag():
    table = TABLE.assign(
        who=np.where(SLIDE, "P1", "p1"), split=np.where(SLIDE < 9, "train", "test")
    )
    data = read_bags(table, group_column="who", fold_column="split")
    assert (set(data.groups), data.folds.tolist()) == ({"P1"}, ["train"] * 9 + ["test"] * 3)
    with pytest.raises(ValueError, match="bag '0' has conflicting groups"):
        read_bags(TABLE.assign(who=np.arange(24)), group_column="who")
    with pytest.raises(ValueError, match=r"the group.* is missing for '0'"):
        read_bags(TABLE.assign(who=np.where(SLIDE, SLIDE, np.nan)), group_column="who")


def test_without_a_header_a_count_is_an_id_only_if_it_never_restarts():
    columns = [TABLE.label, SLIDE, np.arange(24), TABLE.u]
    with pytest.warns(UserWarning, match="3rd column is left out"):
        assert read_bags(pd.DataFrame(np.column_stack(columns))).bags[0].shape == (2, 1)
    columns[2] %= 2
    with pytest.warns(UserWarning, match="3rd column counts the instances of each bag"):
        assert read_bags(pd.DataFrame(np.column_stack(columns))).bags[0].shape == (2, 2)

import json
import logging
from dataclasses import replace

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from akt_pmil._runner import Settings, _store, read_record, read_reports, run_options
from akt_pmil._runner._agreement import difference, has_changed
from akt_pmil._runner._cells import key_of
from akt_pmil._runner._store import as_stored, read_rows, write_rows
from akt_pmil.datasets import DataNotAvailable
from akt_pmil.experiments import grid, run, seed
from akt_pmil.experiments.book._republish import replace_rows
from akt_pmil.experiments.book.reproduce import as_markdown


def scores(frame):
    return frame.drop(columns="origin")


@pytest.fixture
def published(toy, tmp_path):
    """The CSV file of three repeats on two data sets."""
    path = tmp_path / "sources/book/results/toy.csv"
    rows = {}
    for row in scores(run(toy.TOY, toy.cells(3, datasets=["small", "big"]))).to_dict("records"):
        cell = {name: row.pop(name) for name in ("dataset", "method", "repeat")}
        rows.setdefault(key_of(cell), []).append(row)
    write_rows(path, rows, {})
    for log in ("computed", "loaded"):
        (tmp_path / log).unlink()
    return path


def test_grid_crosses_sequences_and_keeps_strings_whole():
    cells = grid(dataset="ab", ratio=np.array([0.5, 1.0]), method=("x", "y"))
    assert [tuple(cell.values()) for cell in cells] == [
        ("ab", 0.5, "x"),
        ("ab", 0.5, "y"),
        ("ab", 1.0, "x"),
        ("ab", 1.0, "y"),
    ]
    with pytest.raises(ValueError, match="only numbers, strings and None"):
        grid(dataset=[["nested"]])


def test_seeds_never_change():
    # printf '["corel2000", "3", "0.2"]' | sha256sum
    assert seed("corel2000", np.int64(3), 0.2) == 0x15468164
    assert seed("ab", "c") != seed("a", "bc")


def test_rows_read_back_as_they_were_computed(tmp_path):
    rng = np.random.default_rng(0)
    values = ["007", "nan", "NA", 'a "b",\nc', "λ = 0.5", True, None, np.nan, np.inf, 3, 3.0]
    values += list(rng.normal(size=20) * 10.0 ** rng.integers(-20, 20, size=20))
    rows = {
        key_of({"dataset": "d", "method": "m", f"key{i % 2}": i}): [as_stored({"v": value, "i": i})]
        for i, value in enumerate(values)
    }
    write_rows(tmp_path / "t.csv", rows, {})
    back = read_rows(tmp_path / "t.csv")
    assert back == rows
    read = [back[key][0].get("v") for key in rows]
    assert repr(read[:11]) == repr([*values[:7], None, *values[8:11]])
    np.testing.assert_allclose(read[11:], values[11:], rtol=1e-7)


def test_published_rows_are_read_after_a_check_of_each_method(toy, published):
    with run_options():
        frames = [run(toy.TOY, toy.cells(3)) for _ in range(2)]
    assert toy.notes("computed") == [f"small {x} {n}" for x in ("mean", "median") for n in (0, 2)]
    assert {*frames[0]["origin"], *frames[1]["origin"]} == {"published"}


def test_a_method_that_has_changed_is_computed_and_the_others_are_read(toy, published, monkeypatch):
    before = run(toy.TOY, toy.cells(3))
    monkeypatch.setattr(np, "median", np.max)
    after = run(toy.TOY, toy.cells(3))
    is_median = after["method"] == "median"
    assert ((after["score"] > before["score"]) == is_median).all()
    assert ((after["origin"] == "computed") == is_median).all()


def test_rows_of_absent_data_are_marked_or_if_known_to_be_old_refused(toy, published, tmp_path):
    (tmp_path / "no-big").touch()
    assert {*run(toy.TOY, toy.cells(3, datasets="big"))["origin"]} == {"published, unchecked"}
    (tmp_path / "wrong-sign").touch()
    with pytest.raises(DataNotAvailable, match="mean no longer gives its published rows"):
        run(toy.TOY, toy.cells(3, datasets=["big", "small"]))


def test_a_full_run_goes_on_after_a_failed_download(toy, published, configure, tmp_path):
    (tmp_path / "no-big").touch()
    configure(full=True, journal=str(tmp_path / "journal"), stamp=str(tmp_path))
    for _ in range(2):
        run(toy.TOY, toy.cells(3, datasets=["big", "small"]))
    (report,) = read_reports([tmp_path / "journal"])
    assert (report.n_rows("recomputed"), report.n_rows("read")) == (12, 12)
    assert toy.notes("loaded").count("big True") == 1
    assert "  big was read without a check: big is not in the cache" in str(report)


def test_only_the_spot_check_and_new_cells_are_computed(toy, published, configure, tmp_path):
    configure(check=False, journal=str(tmp_path / "journal"))
    frame = run(toy.TOY, toy.cells(4, ["mean"]))
    assert toy.notes("computed") == ["small mean 0", "small mean 3"]
    assert toy.notes("loaded") == ["small False"]
    published.unlink()
    assert_frame_equal(
        scores(frame), scores(run(toy.TOY, toy.cells(4, ["mean"]))), check_exact=True
    )
    assert frame["origin"].tolist() == 6 * ["published"] + 2 * ["computed"]
    assert list(frame) == ["dataset", "repeat", "method", "part", "score", "origin"]


def test_missing_data_is_read_and_reported(toy, published, configure, tmp_path, capsys):
    cells = toy.cells(3, datasets=["small", "big"])
    capsys.readouterr()
    with_data = run(toy.TOY, cells)
    assert "computing" not in capsys.readouterr().err
    (tmp_path / "no-big").touch()
    configure(check=False, journal=str(tmp_path / "journal"))
    assert_frame_equal(run(toy.TOY, cells), with_data)
    (report,) = read_reports([tmp_path / "journal"])
    assert (report.n_rows("recomputed"), report.n_rows("read")) == (4, 20)
    assert report.absent == {"big": "big is not in the cache"}
    *_, row, _, note = as_markdown([report]).splitlines()
    assert (
        "| 4 | 0 | 20 |" in row and row.endswith("| `small` | `big` |") and note.endswith(": `big`")
    )
    with pytest.raises(DataNotAvailable, match=r"no published rows for dataset=big.*repeat=3"):
        run(toy.TOY, toy.cells(4, datasets=["big"]))


def test_only_one_notebook_checks_a_cell(toy, published, configure, tmp_path):
    (tmp_path / "no-big").touch()
    cells, journals = toy.cells(3, ["mean"], ["small", "big"]), [tmp_path / "a", tmp_path / "b"]
    for journal in reversed(journals):
        configure(check=False, journal=str(journal), cells=str(tmp_path / "cells"))
        run(toy.TOY, cells)
    assert toy.notes("loaded") == ["small False", "big False"]
    (report,) = read_reports(journals)
    assert (report.n_rows("recomputed"), list(report.absent)) == (2, ["big"])


def test_an_absent_data_set_is_refused_before_any_work(toy, tmp_path):
    (tmp_path / "no-big").touch()
    with pytest.raises(DataNotAvailable, match="big is not in the cache"):
        run(toy.TOY, toy.cells(datasets=["small", "big"]))
    assert toy.notes("computed") == []


def test_a_wrong_sign_is_noticed(toy, published, configure, tmp_path):
    (tmp_path / "wrong-sign").touch()
    configure(check=False, journal=str(tmp_path / "journal"))
    frame = run(toy.TOY, toy.cells(3, ["mean"]))
    (report,) = read_reports([tmp_path / "journal"])
    assert "method=mean, repeat=0: score is -" in report.differences()[0]
    assert (frame.score < 0).all() and report.changed_methods() == ["mean on small"]


def test_tolerance():
    old = [{"auc": 0.9, "C": 1}]
    assert difference([{"auc": 0.905, "C": 1}], old, 0.01) is None
    assert difference([{"auc": 0.92, "C": 1}], old, 0.01) == "auc is 0.92, published 0.9"
    assert difference([{"auc": 0.9, "C": 10}], old, {"auc": 0.01}) is None
    assert difference([{"C": 1}], old, {"auc": 0.01}) == "auc is None, published 0.9"
    assert difference(old * 2, old, 0.01) == "2 rows, published 1"


def test_an_edited_score_is_refused_though_no_spot_check_covers_it(toy, published):
    published.write_text(published.read_text().rstrip() + "1\n")
    with pytest.raises(ValueError, match="has changed since the runner wrote it"):
        run(toy.TOY, toy.cells(3))


def test_windows_line_ends_are_no_edit_but_a_newer_format_is_refused(published):
    rows = read_rows(published)
    published.write_bytes(published.read_bytes().replace(b"\n", b"\r\n"))
    assert read_rows(published) == rows
    record = published.with_suffix(".json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 2}))
    with pytest.raises(ValueError, match="newer akt-pmil"):
        read_rows(published)


def test_a_few_outliers_are_no_change_of_a_method_but_many_or_a_shift_are():
    def cells(shifts):
        return [([{"auc": 0.8 + shift}], [{"auc": 0.8}]) for shift in shifts]

    assert not has_changed(cells([0.05, -0.03] + 48 * [0]), 0.01)
    assert has_changed(cells(3 * [0.02, -0.02] + 44 * [0]), 0.01)
    assert has_changed(cells(50 * [0.005]), 0.01)
    assert has_changed(cells([0.3] + 49 * [0]), 0.01)
    assert has_changed(cells([0.02, 0]), 0.01) and not has_changed(cells([0.005, 0]), 0.01)


def test_a_named_folder_resumes_until_the_results_or_versions_change(toy, tmp_path, monkeypatch):
    def resume(n_repeats):
        return run(toy.TOY, toy.cells(n_repeats, ["mean"]), resume=tmp_path / "cells")

    resume(5)
    assert resume(6)["origin"].tolist() == 10 * ["saved"] + 2 * ["computed"]
    assert len(toy.notes("computed")) == 5 + 2 + 1
    (tmp_path / "wrong-sign").touch()
    resume(2)  # The folder now holds cells from before and after the change.
    assert (resume(6)["score"] < 0).all()
    monkeypatch.setattr(_store, "versions", lambda: {"numpy": "99"})
    assert {*resume(6)["origin"]} == {"computed"}


@pytest.mark.parametrize("option", [{"n_jobs": 0}, {"n_jobs": "2"}, {"resume": True}])
def test_a_bad_option_is_named(toy, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must"):
        run(toy.TOY, toy.cells(1), **option)


def test_new_or_chosen_cells_are_published_alone(toy, published, configure, tmp_path):
    def renew(cells, is_whole=False, **only):
        (journal := tmp_path / "journal").unlink(missing_ok=True)
        (tmp_path / "computed").unlink(missing_ok=True)
        configure(full=True, check=False, only=only, journal=str(journal))
        run(toy.TOY, cells)
        replace_rows(*read_reports([journal]), Settings.current(), is_whole)
        return read_record(published)

    before, cells = read_rows(published), toy.cells(3, datasets=["small", "big"])
    first_run = {"n_rows_read": 0, "jobs": 7, "wall_seconds": 1, "cpu_seconds": 2, "warnings": []}
    write_rows(published, before, first_run | {"versions": {"numpy": "1"}})
    (tmp_path / "wrong-sign").touch()
    record = renew(cells, method="mode|med*", dataset="big")
    assert toy.notes("computed") == [f"big median {repeat}" for repeat in range(3)]
    for key, rows in read_rows(published).items():
        sign = -1 if {("method", "median"), ("dataset", "big")} <= {*key} else 1
        assert rows[0]["score"] == sign * before[key][0]["score"]
    (later,) = record["recomputed"]
    assert (record["versions"], record["jobs"]) == ({"numpy": "1"}, 7)
    assert (later["methods"], later["versions"]) == (["median"], _store.versions())

    assert renew(toy.cells(4, ["mean"]), experiment="")["n_cells"] == 13
    assert toy.notes("computed") == ["small mean 3"]
    assert renew(toy.cells(1), method="mean")["n_cells"] == 7  # no old cell of "mean" stays
    assert renew(toy.cells(1), is_whole=True, experiment="")["n_cells"] == 2


def test_warnings_in_cells_are_logged_not_shown(toy, caplog, recwarn):
    with caplog.at_level(logging.INFO):
        run(toy.TOY, toy.cells(2))
    assert "repeat=1: RuntimeWarning: slow to settle" in caplog.text
    assert not recwarn


@pytest.mark.parametrize(
    ("rows", "message"), [([], "at least one row"), ([{"repeat": 1}], "column that its cell has")]
)
def test_a_bad_cell_is_named(toy, rows, message):
    with pytest.raises(ValueError, match=f"(?s){message}.*in the cell dataset=small, method=mean"):
        run(replace(toy.TOY, compute=lambda data, **cell: rows), toy.cells(1))

"""The loaders against figures published with the data."""

import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from akt_pmil import datasets
from akt_pmil.datasets import _benchmarks, _nuswide


def test_corel2000_has_the_published_regions_in_each_category():
    data = datasets.load_corel2000()
    sizes = np.array([len(bag) for bag in data.bags])
    published = {"Africa": 484, "Dinosaurs": 200, "Food": 724, "Dogs": 380, "Lizards": 280}
    assert {name: sizes[data.labels == name].sum() for name in published} == published
    assert np.unique(data.labels, return_counts=True)[1].tolist() == [100] * 20


@pytest.mark.parametrize(
    ("name", "counts", "shape"),
    [
        ("musk1", [45, 47], (476, 166)),
        ("Musk2", [63, 39], (6598, 166)),
        ("elephant", [100, 100], (1391, 230)),
        ("ucsb", [32, 26], (2002, 708)),
        ("brown_creeper", [351, 197], (10_232, 38)),
        ("protein", [168, 25], (26_611, 9)),
        ("web1", [54, 21], (2212, 5863)),
        ("fox", [100, 100], (1320, 230)),
        ("Tiger", [100, 100], (1220, 230)),
        ("mutagenesis1", [63, 125], (10_486, 7)),
        ("newsgroups1", [50, 50], (5443, 200)),
        ("sci_electronics", [53, 47], (3192, 200)),
    ],
)
def test_benchmarks_have_their_published_sizes(name, counts, shape, request):
    if name.lower() in _benchmarks.DOWNLOADED + datasets.NEWSGROUPS:
        request.getfixturevalue("mirror")
    data = datasets.load_benchmark(name)
    assert np.bincount(data.labels).tolist() == counts
    assert np.concatenate(data.bags).shape == shape


def test_a_newsgroups_bag_is_positive_if_one_of_its_posts_is(mirror, cache):
    for data in map(datasets.load_benchmark, datasets.NEWSGROUPS):
        assert [own.max() for own in data.instance_labels] == data.labels.tolist()
        assert (len(data), data.bags[0].shape[1]) == (100, 200)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("brca", {"IDC": 726, "ILC": 149}),
        ("lung", {"LUAD": 492, "LUSC": 466}),
        ("kidney", {"CCRCC": 498, "CHRCC": 118, "PRCC": 289}),
    ],
)
def test_tcga_has_the_authors_slides_and_folds(name, counts, mirror, cache):
    slides = datasets.load_tcga(name)
    data = slides.data
    assert Counter(data.labels) == counts
    assert (data.bags[0].shape[1], len(slides.splits)) == (192, 10)
    assert data.groups.tolist() == [slide[:12] for slide in data.ids]
    assert slides.hospitals.tolist() == [slide[5:7] for slide in data.ids]
    published = pd.read_csv(mirror / f"tcga/splits/{name}/splits_9.csv")
    for side, rows in zip(("train", "test"), slides.splits[9], strict=True):
        assert set(data.ids[rows]) == set(published[side]) & set(data.ids)


@pytest.mark.parametrize(("name", "sizes"), [("thca", [344, 86]), ("lung", [356, 88])])
def test_repertoires_have_the_authors_test_sets(name, sizes, mirror, cache):
    people = datasets.load_repertoires(name)
    assert np.bincount(people.is_test).tolist() == sizes
    assert people.labels.tolist() == ["Patient" in person for person in people.ids]
    assert set("".join(np.concatenate(people.sequences))) == set(people.amino_acids)
    folder = mirror / "repertoires" / {"thca": "THCA", "lung": "Lung"}[name]
    last = pd.read_csv(folder / f"{people.ids[-1]}.tsv", sep="\t")
    assert people.sequences[-1].tolist() == last["TCR"].tolist()
    assert_allclose(people.abundances[-1], last["Abundance"])
    assert people.amino_acids["A"].shape == (15,)


def test_an_unknown_or_altered_benchmark_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="musk1, musk2, elephant"):
        datasets.load_benchmark("wolf")
    monkeypatch.setitem(_benchmarks._IN_WHEEL, "musk1", ("musk1", "0" * 32))
    with pytest.raises(OSError, match="damaged"):
        datasets.load_benchmark("musk1")


def test_nuswide_matches_the_paper_and_rebuilds_a_damaged_cache(mirror, cache, monkeypatch):
    cache.mkdir()
    (cache / _nuswide._PREPARED).write_bytes(b"PK\x03\x04 cut off")
    first = datasets.load_nuswide()
    monkeypatch.delenv("AKT_PMIL_MIRROR")
    data = datasets.load_nuswide()
    assert_array_equal(data.X_test, first.X_test)
    assert (data.X_train.shape, data.X_test.shape) == ((161_789, 30), (107_859, 30))
    assert data.unseen_test.sum() == 32_462

    totals = dict(zip(data.concepts, data.truth_train.sum(0) + data.truth_test.sum(0), strict=True))
    published = {"sun": 3645, "sunset": 8418, "water": 35_264, "waterfall": 627}
    assert {name: totals[name] for name in published} == published
    purity = [
        np.mean([data.truth_train[rows[:m], c].mean() for c, rows in enumerate(data.ranked)])
        for m in range(50, 201, 25)
    ]
    assert_allclose(100 * np.array(purity), [57.1, 56.5, 56.8, 57.1, 56.6, 56.6, 56.7], atol=0.15)
    assert data.tagged.sum(0).tolist() == [len(set(rows)) for rows in data.ranked]

    # Features in the wrong order would tell nothing about the labels.
    sky = data.concepts.index("sky")
    X = data.X_train - data.X_train.mean(0)
    scores = data.X_test @ X[data.truth_train[:, sky]].mean(0)
    assert data.truth_test[scores.argsort()[-1000:], sky].mean() > 0.7


def test_corel5k_keywords_go_with_their_photos(mirror, cache):
    data = datasets.load_corel5k()
    assert len(data.paths) == 4999
    assert all(path.is_file() for path in data.paths)
    assert (data.paths[0].name, data.keywords[0][:2]) == ("1000.jpeg", ("city", "mountain"))
    assert sum({"sky", "water"} <= set(words) for words in data.keywords) == 220
    assert data.concepts[:2] == ("water", "sky")
    assert data.truth[:, :2].all(axis=1).sum() == 220


def test_the_nuswide_photos_go_with_their_tags_and_ground_truth(mirror, cache):
    data = datasets.load_nuswide_photos()
    has_tags = np.array([bool(tags) for tags in data.tags])
    assert (len({path.name for path in data.paths}), has_tags.sum()) == (1763, 889)
    tagged = np.array([[concept in tags for concept in data.concepts] for tags in data.tags])
    right = (tagged & data.truth).sum()
    precision, recall = right / tagged.sum(), right / data.truth[has_tags].sum()
    assert_allclose([precision, recall], [0.84, 0.44], atol=0.005)
    zebras = [path.parent.name == "zebra" for path in data.paths]
    assert data.truth[zebras, data.concepts.index("zebra")].mean() > 0.9


def test_cifar10n_has_the_published_noise_rates(mirror, cache):
    data = datasets.load_cifar10n()
    assert [path.parent.name for path in data.paths] == np.take(data.classes, data.labels).tolist()
    assert_array_equal(data.positions, np.tile(np.arange(1000), 10))
    wrong = {level: (given != data.labels).mean() for level, given in data.noisy_labels.items()}
    assert wrong == pytest.approx({"agg": 0.09, "random1": 0.172, "worse": 0.402}, abs=0.01)


def test_div400_is_joined_on_the_photo_id(mirror, cache):
    queries = datasets.load_div400()
    assert len(queries) == 61
    assert np.vstack([query.X for query in queries.values()]).shape == (9101, 178)
    assert sum(query.relevant.sum() for query in queries.values()) == 5293
    assert all((np.diff(query.rank) > 0).all() for query in queries.values())
    # The listing ranks this photo first; the other tables are in order of id.
    table = mirror / "div400/devset/keywords/descvis/img/Basilica of Saint Peter Vatican CM3x3.csv"
    line = next(line for line in table.read_text().splitlines() if line.startswith("1488299882,"))
    expected = np.array(line.split(",")[1:], dtype=float)
    assert_allclose(queries["Basilica of Saint Peter Vatican"].X[0, :81], expected)


def test_mirflickr_tags_agree_with_the_named_columns(mirror, cache):
    data = datasets.load_mirflickr()
    assert data.truth.shape == (len(data.tags), 24) == (20_015, 24)
    for concept in ("bird", "dog", "flower", "food", "sunset"):
        tagged = [concept in tags for tags in data.tags]
        assert data.truth[tagged, data.concepts.index(concept)].mean() > 0.7


def test_a_script_reports_a_failure_in_one_line(cache, tmp_path, pytestconfig):
    script = pytestconfig.rootpath / "data_scripts/mirflickr.py"
    environment = os.environ | {"AKT_PMIL_MIRROR": str(tmp_path / "empty")}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("Error: could not fetch")
    assert "Traceback" not in done.stderr


def test_birds_agree_with_the_wheels_copy_and_with_their_own_segments(mirror, cache):
    birds, creeper = datasets.load_birds(), datasets.load_benchmark("brown_creeper")
    assert np.concatenate(birds.bags).shape == (10_232, 38)
    assert_array_equal(birds.labels[:, birds.label_names.index("Brown Creeper")].sum(), 197)
    assert sorted(map(len, birds.bags)) == sorted(map(len, creeper.bags))
    heard = np.array([(inside == 1).any(axis=0) for inside in birds.instance_labels])
    assert (heard <= birds.labels).all() and heard.sum() > 0.9 * birds.labels.sum()

    wren = datasets.load_birds("wiwr")
    assert_array_equal(wren.labels, birds.labels[:, 1])
    assert set(np.concatenate(wren.instance_labels)) == {-1, 0, 1}


def test_mirflickrs_photos_join_their_tags_by_name(mirror, cache):
    if not (mirror / "mirflickr/train").is_dir():
        pytest.skip("needs MIRFLICKR's photos in the mirror")
    every, data = datasets.load_mirflickr(), datasets.load_mirflickr(photos=True)
    assert [path.stem for path in data.paths] == [f"im{number}" for number in data.numbers]
    assert (len(data.paths), (data.numbers <= 12_000).sum()) == (15_677, 9_265)
    rows = np.flatnonzero(np.isin(every.numbers, data.numbers))
    assert data.tags == [every.tags[row] for row in rows]
    assert_array_equal(data.truth, every.truth[rows])

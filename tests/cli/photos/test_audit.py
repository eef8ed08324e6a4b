import csv
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from akt_pmil.cli.photos import _collection
from akt_pmil.cli.photos._collection import Collection
from akt_pmil.io import write_csv

MARKUP = "</script><img src=x onerror=document.title=1>"
FORMULA = '=HYPERLINK("x")&"!"&A1'
CHOICES = "[...document.querySelectorAll('figure')].map(card => card.dataset.choice)"
# What the photos of each colour are called in the tags file.
TAGS = {"red": FORMULA, "green": MARKUP, "blue": "Deep Blue"}
ODD_NAMES = ["=1+1.png", "'=1+1.png", " a;@b.png", '#"c",d.png', "<b>é\n.png", "back\\slash.png"]


@pytest.fixture
def misfiled(run, album):
    """The album, with one photo of each colour in the wrong folder."""
    shutil.copytree(album, "photos")
    moves = {"red/00.png": "green", "green/30.png": "blue", "blue/60.png": "red"}
    for name, folder in moves.items():
        shutil.move(f"photos/{name}", f"photos/{folder}")
    return [(f"{folder}/{Path(name).name}", name.split("/")[0]) for name, folder in moves.items()]


@pytest.fixture
def tags(run, album):
    """Write tags.csv, in which 00.png has a wrong tag and 30.png lacks one, and return its tags."""
    shutil.copytree(album, "photos")
    tags = {
        f"{path.parent.name}/{path.name}": [TAGS[path.parent.name], f"roll {path.stem}"]
        for path in sorted(album.glob("*/*"))
    }
    tags["red/00.png"] = ["z", "deep-blue", FORMULA, "a"]
    tags["green/30.png"] = []
    for name in ODD_NAMES:
        shutil.copy(album / "red/01.png", Path("photos", name))
        tags[name] = [FORMULA, f"@{len(tags)}"]
    Path("photos/broken.jpg").write_text("not a photo")
    tags["broken.jpg"] = ["kept"]
    rows = [(name if name == "back\\slash.png" else f"./{name}", tags[name]) for name in tags]
    write_csv("tags.csv", ["file", "tags"], [(name, ", ".join(own)) for name, own in rows])
    return tags


def read_back(table):
    collection = Collection(Path("photos"), Path(table), by_folder=False)
    collection.read_tags_to_check()
    return dict(zip(collection.names, collection.tags, strict=True))


def download(page):
    with page.expect_download() as started:
        page.click("#download")
    started.value.save_as("corrected.csv")
    return read_back("corrected.csv")


def formulas(table):
    with Path(table).open(encoding="utf-8-sig", newline="") as file:
        return [cell for row in csv.reader(file) for cell in row if cell.strip()[:1] in set("=+-@")]


def test_a_folder_per_class_is_audited_and_nothing_is_changed(run, misfiled):
    before = {path: path.read_bytes() for path in Path("photos").glob("*/*")}
    run("audit", "photos")
    table = pd.read_csv("audit.csv")
    assert list(table) == ["file", "tag", "tagged", "doubt"] and len(table) == 90 * 3
    assert table.doubt.is_monotonic_decreasing and table.doubt.between(0, 1).all()
    assert (table.tagged == (table.file.str.split("/").str[0] == table.tag)).all()
    suggested = table[table.doubt > 0.5]
    assert set(suggested.query("tagged == 1").file) == {name for name, _ in misfiled}
    assert set(suggested.query("tagged == 0")[["file", "tag"]].itertuples(False)) == set(misfiled)
    assert before == {path: path.read_bytes() for path in Path("photos").glob("*/*")}


def test_keywords_come_before_folders(run, misfiled):
    for path in sorted(Path("photos/red").iterdir()):
        path.with_suffix(".xmp").write_text("<a><subject>warm</subject></a>")
    assert "add --folders" in run("audit", "photos", "--csv", "keywords.csv")
    run("audit", "photos", "--folders", "--csv", "folders.csv")
    assert set(pd.read_csv("keywords.csv").tag) == {"warm"}
    assert set(pd.read_csv("folders.csv").tag) == {"red", "green", "blue"}


def test_spaces_separate_tags_if_nothing_else_does(run, album):
    rows = [(path.name, f"{path.parent.name} n{path.stem}") for path in album.glob("*/*")]
    write_csv("tags.csv", ["file", "tags"], rows)
    assert "spaces are taken to separate" in run("audit", album, "--tags", "tags.csv")
    assert set(pd.read_csv("audit.csv").tag) == {"red", "green", "blue"}


def test_photos_without_tags_are_refused(run, album, tmp_path):
    assert "nothing to check" in run("audit", album / "red", status=1)
    assert "a subfolder for each class" in run("audit", album / "red", "--folders", status=1)
    assert not list(tmp_path.iterdir())


def test_of_very_many_pairs_the_tagged_and_the_likeliest_missing_are_listed(monkeypatch):
    monkeypatch.setattr(_collection, "MAX_MISSING", 2)
    doubt, tagged = np.array([0.1, 0.9, 0.0, 0.3, 0.7, 0.2]), np.array([0, 0, 1, 0, 1, 0], bool)
    assert _collection._most_doubtful(doubt, tagged).tolist() == [1, 4, 3, 2]


def test_accepted_suggestions_and_no_others_reach_the_download(run, tags, browse):
    assert read_back("tags.csv") == tags
    run("audit", "photos", "--tags", "tags.csv")
    assert not formulas("audit.csv")
    page = browse("audit.html")
    assert page.title() == "Tags in photos: photo audit"
    assert page.evaluate("[...document.images].every(image => image.naturalWidth == 48)")
    assert download(page) == tags

    page.select_option("#tag", MARKUP)
    assert page.locator(".change").all_inner_texts() == [f"Add “{MARKUP}”"]
    page.click("button[value=accept]")
    page.select_option("#tag", "Deep Blue")
    assert page.locator(".name").all_inner_texts() == ["red/00.png"]
    page.locator("figure").press("r")
    tags["green/30.png"] = [MARKUP]
    assert download(page) == tags

    page.reload()
    assert page.inner_text("#progress").startswith("1 accepted, 1 rejected")
    page.select_option("#show", "reject")
    page.locator("figure").press("a")
    tags["red/00.png"] = ["z", FORMULA, "a"]
    assert download(page) == tags
    assert not formulas("corrected.csv")
    assert "corrected.csv" not in run("search", "photos", "deep blue", "--tags", "corrected.csv")


def test_the_keyboard_alone_reviews_a_gallery_and_other_folders_keep_their_own(
    run, misfiled, browse
):
    run("audit", "photos")
    shutil.copytree("photos", "others")
    run("audit", "others", "--top", "3", "--html", "few.html")
    page = browse("audit.html")
    for key in "a", "ArrowRight", "R", "r", "u", "Control+a":
        page.keyboard.press(key)
    assert page.evaluate(CHOICES) == ["accept", None, "reject", None, None, None]
    assert browse("audit.html").evaluate(CHOICES) == page.evaluate(CHOICES)

    few = browse("few.html")
    assert few.evaluate(CHOICES) == [None] * 3
    assert few.locator("option").all_inner_texts()[1:4] == ["blue (1)", "green (1)", "red (1)"]


def test_a_long_gallery_draws_its_cards_as_they_are_reached(run, misfiled, browse):
    run("audit", "photos", "--threshold", "0")
    page = browse("audit.html")
    assert page.locator("figure").count() == 60
    page.locator("figure").last.scroll_into_view_if_needed()
    page.locator("figure").last.press("a")
    assert page.locator("figure").count() == 120
    assert page.locator("figure").nth(60).evaluate("card => card === document.activeElement")


def test_classes_with_spaces_stay_whole_in_the_download(run, misfiled, browse):
    for path in Path("photos/red").glob("1*"):  # Rare names, which would pass for lists of tags.
        Path("photos", f"kind {path.stem}").mkdir()
        shutil.move(path, f"photos/kind {path.stem}")
    run("audit", "photos")
    assert all(own == [name.split("/")[0]] for name, own in download(browse("audit.html")).items())


def test_search_and_audit_give_the_same_chance_and_no_progress_bar_reaches_a_file(run, tags):
    assert "photo/s" not in run("audit", "photos", "--tags", "tags.csv")
    run("search", "photos", "deep blue", "--tags", "tags.csv")
    audit = pd.read_csv("audit.csv", index_col="file").query("tag == 'Deep Blue'")
    chances = 1 / (1 + np.exp(-pd.read_csv("search.csv", index_col="file").score))
    by_audit = abs(audit.tagged - audit.doubt).filter(like="/")
    np.testing.assert_allclose(chances[by_audit.index], by_audit, atol=1e-4)


def test_tags_that_the_pictures_cannot_check_are_not_called_right(run, album, browse):
    rows = [(path.name, "year0") for path in sorted(album.glob("*/*"))[::4]]
    write_csv("tags.csv", ["file", "tags"], rows)
    run("audit", album, "--tags", "tags.csv")
    text = browse("audit.html").inner_text("body")
    assert "may be right or wrong: 'year0'" in text and "features are too weak" in text


def test_a_key_decides_only_the_card_in_focus_and_in_view_and_only_once(run, misfiled, browse):
    run("audit", "photos", "--threshold", "0")
    page = browse("audit.html")

    def decided():
        return {place: choice for place, choice in enumerate(page.evaluate(CHOICES)) if choice}

    for _ in range(5):  # The key is held down.
        page.keyboard.down("a")
    page.keyboard.up("a")
    assert decided() == {0: "accept"}
    page.locator("button[value=accept]").nth(1).dblclick()
    page.keyboard.press("r")
    expected = {0: "accept", 1: "accept", 2: "reject"}
    assert decided() == expected

    page.evaluate("scrollTo(0, 1500)")
    page.keyboard.press("a")  # This only brings the focus to a card in view.
    assert decided() == expected and page.evaluate("scrollY") > 1200
    page.keyboard.press("a")
    (seen,) = decided().keys() - expected.keys()
    assert seen > 20

    page.reload()
    page.keyboard.press("r")
    expected |= {seen: "accept", 3: "reject"}
    assert decided() == expected
    page.dispatch_event("#show", "pointerdown")
    page.select_option("#show", "accept")
    for key in "rr":
        page.keyboard.press(key)
    assert decided() == dict.fromkeys(range(3), "accept")

    page.select_option("#show", "reject")
    page.keyboard.press("u")
    assert page.inner_text("#progress").startswith("3 accepted, 1 rejected")
    assert page.locator("figure:focus:not([data-choice])").count() == 1


def test_a_phone_enlarges_decides_and_undoes(run, misfiled, browse):
    for name, _ in misfiled:
        Image.open(f"photos/{name}").resize((600, 400)).save(f"photos/{name}")
    run("audit", "photos")
    page = browse("audit.html", has_touch=True, viewport={"width": 360, "height": 700})
    page.locator("figure img").first.tap()
    page.locator("dialog img[src*='photos/']").wait_for()
    assert page.locator("dialog img").bounding_box()["width"] > 300
    page.keyboard.press("a")
    page.tap("dialog button")
    assert not any(page.evaluate(CHOICES))
    page.tap("button[value=reject]")
    assert page.evaluate(CHOICES)[0] == "reject"
    page.tap("#undo")
    assert not any(page.evaluate(CHOICES)) and page.is_disabled("#undo")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_network_is_the_default_and_its_absence_is_explained(run, album, monkeypatch):
    pytest.importorskip("transformers", reason="needs the deep extra")

    def describe(photos, network, jobs):
        raise ValueError(f"asked for {network}")

    monkeypatch.setattr("akt_pmil.cli.photos._collection.search_vectors", describe)
    assert "asked for facebook/dinov2-small" in run("audit", album, features=None, status=1)
    monkeypatch.setitem(sys.modules, "torch", None)
    (line,) = run("audit", album, features=None, status=1).splitlines()
    assert "pip install '.[deep]'" in line and "--features classical" in line


def cards(page):
    """Return the choice on each photo and change."""
    labels = page.locator("figure img").evaluate_all("images => images.map(image => image.alt)")
    return dict(zip(labels, page.evaluate(CHOICES), strict=True))


def test_choices_last_through_other_options_and_a_corrected_file(run, misfiled, browse):
    run("audit", "photos")
    page = browse("audit.html")
    for key in "arr":
        page.keyboard.press(key)
    (accepted, _), *rejected = [item for item in cards(page).items() if item[1]]
    download(page)

    run("audit", "photos", "--threshold", "0", "--html", "all.html")
    assert cards(browse("all.html")).items() >= cards(page).items()
    run("audit", "photos", "--threshold", "1", "--html", "none.html")
    assert "lacks 1 of the changes" in browse("none.html").inner_text("#absent")

    # The accepted change is now made. Reversing it must not count as accepted too.
    run("audit", "photos", "--tags", "corrected.csv", "--threshold", "0", "--html", "next.html")
    later = browse("next.html")
    assert later.inner_text("#progress").startswith("0 accepted, 3 rejected")
    assert cards(later).items() >= set(rejected) and accepted not in cards(later)
    run("audit", "photos", "--tags", "corrected.csv", "--html", "next.html")
    assert browse("next.html").is_hidden("#absent")


def test_each_decision_can_be_taken_back_after_a_reload(run, misfiled, browse):
    run("audit", "photos")
    page = browse("audit.html")
    for key in "ara":
        page.keyboard.press(key)
    page.locator("button[value=reject]").first.click()
    page.reload()
    page.dblclick("#undo")
    assert page.evaluate(CHOICES)[:4] == ["accept", "reject", "accept", None]
    page.keyboard.press("u")
    page.locator("button[value=accept]").first.click()
    assert page.evaluate(CHOICES)[:4] == [None, "reject", None, None]


@pytest.mark.parametrize("size", [(960, 470), (640, 300)])
def test_the_keys_work_in_a_low_window(run, misfiled, browse, size):
    run("audit", "photos")
    page = browse("audit.html", viewport=dict(zip(["width", "height"], size, strict=True)))
    for _ in range(7):  # The first may only bring a card into view.
        page.keyboard.press("a")
    assert page.evaluate(CHOICES) == ["accept"] * 6

"""The downloaded table differs from the given one only by the accepted changes."""

import csv
import gzip
import json
import random
from pathlib import Path

import pytest
from PIL import Image

from akt_pmil.cli.photos._collection import Collection, Pair
from akt_pmil.cli.photos._gallery import audit_gallery

WORDS = ["'90s", "C#", "C", 'vinyl12"', "café", "東京", "😀", "a&b", "<b>", "back\\slash", "007"]
PHRASES = [*WORDS, "bear [brown]", "Room #5", "New  York", "rock 'n' roll"]
NAMES = [f"{number:02}.png" for number in range(12)]
# How each layout writes one photo's tags as rows of cells, and the tags that it can hold.
LAYOUTS = {
    "commas": (lambda tags: [[", ".join(tags)]], PHRASES),
    "semicolons": (lambda tags: [["".join(f"{tag};" for tag in tags)]], PHRASES),
    "python": (lambda tags: [[repr(tags)]], PHRASES),
    "json": (lambda tags: [[json.dumps(tags, ensure_ascii=False)]], PHRASES),
    "hashtags": (lambda tags: [[" ".join(f"#{tag}" for tag in tags)]], WORDS),
    "spaces": (lambda tags: [[" ".join(tags)]], WORDS),
    "rows": (lambda tags: [[tag] for tag in tags], PHRASES),
    "cells": (lambda tags: [tags] if tags else [], PHRASES),
}


def table(layout, tags):
    """Return the rows, with another column, a row for a lost photo, and none for the last photo."""
    rows = [
        [f"-{photo}.5", name.upper(), *cells]
        for photo, name in enumerate(NAMES[:-1])
        for cells in LAYOUTS[layout][0](tags[photo])
    ]
    rows += [["1, 2", "lost.png", "kept"]]
    rows += [["", NAMES[-1], *LAYOUTS[layout][0]([tag])[0]] for tag in tags[-1]]
    return [["Longitude", "File", "Tags"], *rows]


def tag_sets(rows):
    return sorted(row[1:] for row in rows)


@pytest.fixture
def review(run, browse):
    """Return a function that makes a gallery of given suggestions, and downloads after choices."""
    Path("photos").mkdir()
    for name in NAMES:
        Image.new("RGB", (8, 8)).save(f"photos/{name}")

    def review(suggestions, choices, file="tags.csv", at_spaces=False):
        collection = Collection(Path("photos"), Path(file), by_folder=False)
        collection.read_tags()
        collection.at_spaces = at_spaces
        html = audit_gallery(Path("audit.html"), collection, "", suggestions, 60, 1)
        Path("audit.html").write_text(html, "utf-8")
        page = browse("audit.html")
        assert page.locator("figure").count() == len(suggestions)
        page.locator("figure").evaluate_all(
            "(cards, choices) => cards.forEach((card, n) => "
            "card.querySelector(`[value=${choices[n]}]`)?.click())",
            choices,
        )
        with page.expect_download() as started:
            page.click("#download")
        return Path(started.value.path()).read_bytes()

    return review


@pytest.mark.filterwarnings("ignore:.*lost.png is not among")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_accepted_changes_reach_the_download(review, layout):
    rng, vocabulary = random.Random(layout), LAYOUTS[layout][1]
    separator = rng.choice(",;\t")
    tags = [rng.sample(vocabulary, rng.randint(2, 4)) for _ in NAMES[:-1]] + [[]]
    with Path("tags.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(table(layout, tags))

    suggestions = [
        Pair(photo, tag, tag in own, 0.9)
        for photo, own in enumerate(tags)
        for tag in vocabulary
        if tag not in own[1:2] and rng.random() < (0.7 if tag in own else 0.2)
    ]
    at_spaces = layout == "spaces"
    untouched = review(suggestions, [], at_spaces=at_spaces)
    assert untouched == Path("tags.csv").read_bytes()

    choices = rng.choices(["accept", "accept", "reject", None], k=len(suggestions))
    text = review(suggestions, choices, at_spaces=at_spaces).decode()
    downloaded = list(csv.reader(text.splitlines(), delimiter=separator))
    for (photo, tag, is_tagged, _), choice in zip(suggestions, choices, strict=True):
        if choice == "accept":
            (tags[photo].remove if is_tagged else tags[photo].append)(tag)
    if layout == "rows":  # New rows come last, and have nothing in the other columns.
        assert tag_sets(downloaded) == tag_sets(table(layout, tags))
    else:
        assert [[cell.rstrip(";") for cell in row] for row in downloaded] == [
            [cell.rstrip(";") for cell in row] for row in table(layout, tags)
        ]


UNTIDY = (
    '\ufeffMy "photos\r\n\r\nfile;note;tags;;\r\n"00.png"; @anna ;"sky"\r\n;;\r\n'
    '01.png;"=1\r\n2";sky, sea\r\n02.png;@e\u0301 1,5;sea'
)


@pytest.mark.parametrize(
    ("given", "changes", "expected"),
    [
        (UNTIDY, [], UNTIDY),
        (UNTIDY, [(1, "-sky")], UNTIDY.replace("sky, sea", "sea")),
        (UNTIDY, [(2, "+sky"), (3, "+=2")], UNTIDY + ", sky\r\n03.png;;'=2"),
        ("\ufeff00.png,a\n00.png,b\n01.png,a\n", [(0, "-a")], "\ufeff00.png,b\n01.png,a\n"),
        ("00.png,a;b\n01.png,a;c\n", [(0, "+c")], "00.png,a;b;c\n01.png,a;c\n"),
        ("00.png,'=1,a,b\n01.png,a,c\n", [(0, "-a")], "00.png,'=1,b\n01.png,a,c\n"),
        (
            "file;tags\n00.png;['a', 'b']\n01.png;\n",
            [(0, "+Nemo's reef"), (1, "+a")],
            "file;tags\n00.png;\"['a', 'b', \"\"Nemo's reef\"\"]\"\n01.png;['a']\n",
        ),
        (
            'file;tags\n00.png;["espa\\u00f1a", "b"]\n',
            [(0, "-españa"), (0, "+é")],
            'file;tags\n00.png;"[""b"", ""\\u00e9""]"\n',
        ),
        (  # In this list the tag would be misread, so it gets a row of its own.
            "file;tags\n00.png;#sky #sea\n01.png;Room #5, sky, sea\n",
            [(0, "+Room #5")],
            "file;tags\n00.png;#sky #sea\n01.png;Room #5, sky, sea\n00.png;Room #5\n",
        ),
    ],
    ids="nothing removed added mark headless guarded python json mixed".split(),  # noqa: SIM905
)
def test_the_download_keeps_every_other_byte(review, given, changes, expected):
    Path("tags.csv.gz").write_bytes(gzip.compress(given.encode()))
    suggestions = [Pair(photo, tag[1:], tag[0] == "-", 0.9) for photo, tag in changes]
    others = [Pair(photo, "other", False, 0.9) for photo in range(5)]
    choices = ["accept"] * len(suggestions) + ["reject"]
    assert review(suggestions + others, choices, "tags.csv.gz").decode() == expected

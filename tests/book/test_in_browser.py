"""The built book in Chromium, offline, at the width of a phone.

The book is the one in the folder $AKT_PMIL_HTML, or else is built from the tracked chapters.
"""

import os
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from akt_pmil.experiments import plots
from akt_pmil.experiments.book.reproduce import build_book

INSPECT = r"""async () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const problems = [];
  await window.MathJax?.startup?.promise;
  for (const image of all("img")) {
    image.loading = "eager";
    await image.decode().catch(() => problems.push(`broken image: ${image.src}`));
  }
  for (const image of all("article img")) {
    // Sphinx's own alt text is the file's address.
    if (!image.alt.trim() || /^<Figure|\.(png|jpe?g|svg)$/.test(image.alt))
      problems.push(`no alt text: ${image.src}`);
    if (!image.closest("figure")?.querySelector("figcaption"))
      problems.push(`no caption: ${image.src}`);
  }
  for (const math of all(".math")) {
    if (!math.querySelector("mjx-container") || math.querySelector("mjx-merror, [mathcolor=red]"))
      problems.push(`broken formula: ${math.textContent.trim()}`);
  }
  for (const node of all("article :is(p, td, li)")) {
    const prose = node.cloneNode(true);
    prose.querySelectorAll("code, pre, .math").forEach((part) => part.remove());
    const markup = prose.textContent.match(
      /\{(cite|glue|doc|ref)[:}].*|(\{\{|```).*|\$.*\\[a-z].*\$/);
    if (markup) problems.push(`unrendered markup: ${markup[0]}`);
  }
  // The theme clips the page, so look for content that sticks out and is in no scrolling box.
  const width = document.documentElement.clientWidth;
  const scrolls = (node) =>
    node.tagName !== "ARTICLE" &&
    (getComputedStyle(node).overflowX !== "visible" || scrolls(node.parentElement));
  const wide = all("article *").find(
    (node) => node.checkVisibility() && node.getBoundingClientRect().right > width + 1 &&
      !scrolls(node.parentElement));
  if (wide || document.documentElement.scrollWidth > width)
    problems.push(`too wide: ${wide?.textContent.trim().slice(0, 80)}`);
  return {
    problems,
    links: all("a[href]").map((link) => link.href),
    anchors: all("[id]").map((node) => node.id),
  };
}"""


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    if not (executable := next(found, None)):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        yield browser.new_context(viewport={"width": 375, "height": 740}, offline=True)
        browser.close()


def find_problems(browser, pages):
    """Open each page, and list what is wrong with it or with its links."""
    problems, found, errors = [], {}, []
    tab = browser.new_page()
    tab.on("requestfailed", lambda request: errors.append(f"no file: {request.url}"))
    for path in pages:
        tab.goto(path.as_uri())
        found[path] = tab.evaluate(INSPECT)
        problems += [f"{path.name}: {problem}" for problem in errors + found[path]["problems"]]
        errors.clear()
    for path, facts in found.items():
        for link in map(urlsplit, sorted(set(facts["links"]))):
            target, anchor = Path(url2pathname(link.path)), unquote(link.fragment)
            lost = anchor and target in found and anchor not in found[target]["anchors"]
            if link.scheme == "file" and (lost or not target.is_file()):
                problems.append(f"{path.name}: broken link: {link.geturl()}")
    return problems


@pytest.fixture(scope="module")
def html(browser, tmp_path_factory):
    if folder := os.environ.get("AKT_PMIL_HTML"):
        return Path(folder).resolve()
    scratch = tmp_path_factory.mktemp("book")
    build_book([], [], scratch / "sources", scratch / "html")
    return scratch / "html"


def test_no_page_has_a_broken_image_link_or_formula(browser, html):
    pages = sorted(html.glob("book/**/*.html"))
    assert pages and (html / "index.html").exists()
    problems = find_problems(browser, pages)
    assert not problems, "\n".join(problems)


def test_the_first_page_is_short(browser, html):
    tab = browser.new_page()
    tab.goto((html / "book/chapters/index.html").as_uri())
    assert 200 < len(tab.locator("article").inner_text().split()) < 600


def test_a_table_that_is_wider_than_the_screen_says_so(browser, html):
    tab = browser.new_page()
    tab.goto((html / "book/chapters/retrieval.html").as_uri())
    boxes = tab.eval_on_selector_all(
        ".scrolling",
        """boxes => boxes.map(box => [
          box.scrollWidth > box.clientWidth + 1,
          getComputedStyle(box, "::before").content.includes("Scroll"),
        ])""",
    )
    assert [True, True] in boxes and all(is_wide == has_hint for is_wide, has_hint in boxes)


@pytest.mark.parametrize(("parameter", "page"), [("sigma", "MILCPB"), ("target_weight", "AKTMIL")])
def test_a_search_for_a_parameter_lands_on_it(browser, html, parameter, page):
    tab, errors = browser.new_page(), []
    tab.on("pageerror", lambda error: errors.append(error.message))
    tab.goto(f"{(html / 'search.html').as_uri()}?q={parameter}")
    tab.get_by_role("link", name=f"akt_pmil.{page}.{parameter}", exact=True).click()
    assert tab.locator(":target").inner_text().startswith(parameter)
    assert errors == []


@pytest.mark.parametrize(
    ("query", "page"),
    [("ablation", "ablation"), ("adaptive weight", "ablation"), ("cite", "publish")],
)
def test_a_search_for_a_subject_finds_its_page_first(browser, html, query, page):
    tab = browser.new_page()
    tab.goto(f"{(html / 'search.html').as_uri()}?q={query}")
    assert f"/{page}.html" in tab.locator("ul.search a").first.get_attribute("href")


def test_every_column_of_labels_stays_in_view(browser, html, tmp_path, monkeypatch):
    shown = []
    monkeypatch.setattr(plots, "display", lambda bundle, raw: shown.append(bundle["text/html"]))
    labels = pd.MultiIndex.from_product([["one data set", "another"], ["a method", "its rival"]])
    plots.table(pd.DataFrame(0.5, labels, range(20)))
    static = (html / "_static").as_uri()
    (page := tmp_path / "table.html").write_text(
        f'<link rel="stylesheet" href="{static}/book.css">{shown[0]}'
        f'<script>DOCUMENTATION_OPTIONS = {{}}</script><script src="{static}/book.js"></script>'
    )
    tab = browser.new_page()
    tab.goto(page.as_uri())
    where = "cells => cells.map(cell => Math.round(cell.getBoundingClientRect().left / 5))"
    before = tab.eval_on_selector_all("tbody th", where)
    assert (
        tab.eval_on_selector(".scrolling", "box => (box.scrollLeft = 200, box.scrollLeft)") == 200
    )
    assert tab.eval_on_selector_all("tbody th", where) == before


def test_a_formula_fits_the_screen_or_says_that_it_scrolls(browser, html):
    tab = browser.new_page()
    tab.goto((html / "book/chapters/akt_mil.html").as_uri())
    tab.evaluate("fitToScreen()")
    cut = tab.eval_on_selector_all(
        "div.math:not(.too-wide)",
        "boxes => boxes.map(box => box.querySelector('mjx-math').offsetWidth > box.clientWidth)",
    )
    assert cut and not any(cut)


def test_the_api_pages_have_no_double_hyphen_before_a_description(browser, html):
    tab = browser.new_page()
    tab.goto((html / "book/api/akt_pmil.AKTMIL.html").as_uri())
    text = tab.locator("article").inner_text()
    assert ") – " in text and " -- " not in text


def test_copy_buttons_leave_out_prompts_and_output(browser, html):
    tab = browser.new_page()
    tab.goto((html / "book/api/akt_pmil.experiments.grid.html").as_uri())
    tab.evaluate("document.oncopy = () => { window.copied = document.activeElement.value; }; null")
    tab.locator("button.copybtn").first.dispatch_event("click")
    assert tab.evaluate("window.copied") == 'grid(dataset="musk1", repeat=range(2))'


def test_each_kind_of_fault_is_found(browser, html, tmp_path):
    page = tmp_path / "faulty.html"
    page.write_text(
        rf"""<script src="{(html / "_static/mathjax/tex-chtml.js").as_uri()}"></script><article>
        <img src="gone.png"> <a href="gone.html">page</a> <a href="#gone">section</a>
        <span class="math">\(\nosuchmacro\)</span> <span class="math">\(x^1^2\)</span>
        <span class="math">\(x^2\)</span> <p>{{cite}}`key`</p> <p style="width: 500px">wide</p>"""
    )
    assert sorted(problem.split(": ")[1] for problem in find_problems(browser, [page])) == [
        *["broken formula"] * 2,
        "broken image",
        *["broken link"] * 2,
        "no alt text",
        "no caption",
        "no file",
        "too wide",
        "unrendered markup",
    ]

"""The book's Sphinx extension: links, captions, search, and the parts that are made in a build."""

import json
import re
from functools import cache
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.domains import ObjType
from sphinx.domains.python import PythonDomain

from akt_pmil import __version__
from akt_pmil.experiments.book import _pages
from akt_pmil.experiments.book._notebooks import from_chapters
from akt_pmil.experiments.book._repository import citation, clone_command, find_repository

_CITATION = r"\[[^][]*\]\(\.\./references\.md#([\w-]+)\)"
_HEADING = r"(\]\((?:(?:\.\./chapters/)?\w+\.ipynb|\.\./\w+\.md)?#)([^)\s]+)"
_repository = cache(find_repository)


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_config_value("search_terms", {}, "env")
    app.connect("builder-inited", _leave_out_thebe)
    app.connect("builder-inited", lambda app: _pages.write_pages(Path(app.srcdir, "book")))
    app.connect("source-read", _rewrite_source)
    app.connect("doctree-read", _finish_figures)
    app.connect("doctree-read", _index_parameters)
    app.connect("doctree-read", _index_page)
    app.connect("html-page-context", _add_links, priority=502)
    app.connect("build-finished", _finish_downloads)
    PythonDomain.object_types["parameter"] = ObjType("parameter")
    app.connect("autodoc-skip-member", _from_scikit_learn)
    return {"parallel_read_safe": True}


def _leave_out_thebe(app: Sphinx) -> None:
    """The book runs no code in the browser, and Thebe's script raises an error on every page."""
    for listener in list(app.events.listeners["env-before-read-docs"]):
        if listener.handler.__name__ == "init_thebe_core":
            app.disconnect(listener.id)


def _rewrite_source(app: Sphinx, page: str, source: list[str]) -> None:
    """Write the parts that only the built book has, in the place of comments that Jupyter hides."""
    book, is_chapter = Path(app.srcdir, "book"), page.startswith("book/chapters/")
    parts = {
        "<!-- the index of the API -->": _pages.api_index,
        "<!-- how to get the code -->": lambda: clone_command(_repository()),
        "<!-- the citation -->": lambda: citation(_repository()),
        "<!-- the changelog -->": _pages.changelog,
        "<!-- the table of files -->": lambda: _pages.stored_rows(book),
        "<!-- the report of this build -->": lambda: (book / "report.md").read_text("utf-8"),
    }
    for comment, write in parts.items():
        if comment in source[0]:
            text = json.dumps(write())[1:-1] if is_chapter else write()
            source[0] = source[0].replace(comment, text)
    if is_chapter:
        source[0] = _rewrite_links(source[0])
    elif page == "book/equations":
        source[0] = _pages.link_source_pages(source[0])
    elif page == "book/references":  # The file is a plain copy of the list, for Jupyter.
        source[0] = "# References\n\n```{bibliography}\n```\n"


def _rewrite_links(text: str) -> str:
    """Turn links to the bibliography into citations, and Jupyter's addresses into the book's.

    >>> _rewrite_links("[Li et al. (2011)](../book/references.md#li2011) [x](a.ipynb#Table-1:-MAP)")
    '{cite:t}`li2011` [x](a.ipynb#table-1-map)'
    >>> _rewrite_links("MIL-CPB ([Li et al., 2011](../book/references.md#li2011))")
    'MIL-CPB {cite:p}`li2011`'
    """
    text = re.sub(rf"\({_CITATION}\)", r"{cite:p}`\1`", from_chapters(text))
    text = re.sub(_CITATION, r"{cite:t}`\1`", text)
    return re.sub(_HEADING, lambda x: x[1] + re.sub(r"[^\w-]", "", unquote(x[2]).lower()), text)


def _add_links(app: Sphinx, page: str, _: str, context: Any, doctree: Any) -> None:
    """Put the version at the foot of a page, and at its head the buttons for its source."""
    links = {"Cite, publish, and what changed": context["pathto"]("book/publish")}
    if repository := _repository():
        links["Code"] = repository.url
    anchors = [f'<a href="{escape(url)}">{text}</a>' for text, url in links.items()]
    context["theme_extra_footer"] = " · ".join([f"akt-pmil {__version__}", *anchors])
    if not repository or not doctree or page.startswith("book/api/"):
        return
    file = page.replace("book/chapters/", "notebooks/") + context["page_source_suffix"]
    source, *launchers = (
        {"type": "link", "url": url, "text": text} for text, url in repository.links(file).items()
    )
    buttons: list[Any] = [source | {"text": "", "tooltip": "Source", "icon": "fab fa-git-alt"}]
    if launchers:
        group = {"type": "group", "tooltip": "Run this page", "icon": "fas fa-rocket"}
        buttons.insert(0, {**group, "buttons": launchers})
    context["header_buttons"][:0] = buttons


def _finish_downloads(app: Sphinx, error: Exception | None) -> None:
    if repository := _repository():
        for chapter in Path(app.outdir).glob("_sources/book/chapters/*.ipynb"):
            repository.make_standalone(chapter)


def _index_page(app: Sphinx, doctree: nodes.document) -> None:
    """Make a page the first hit for the name in its address, and for its terms in _config.yml."""
    if not app.env.docname.startswith("book/api/"):
        name = Path(app.env.docname).name
        terms = [name, *app.config.search_terms.get(name, [])]
        doctree += addnodes.index(entries=[("single", term, "", "main", None) for term in terms])


def _index_parameters(app: Sphinx, doctree: nodes.document) -> None:
    """Give each parameter in the API reference an address, so that a search for it leads there."""
    python: Any = app.env.domains["py"]
    for field in doctree.findall(nodes.field):
        # _config.yml keeps "--" as it is, for the commands' options.
        for text in [text for text in field.findall(nodes.Text) if " -- " in text]:
            text.parent.replace(text, nodes.Text(text.replace(" -- ", " – ")))
        if field[0].astext() != "Parameters":
            continue
        description = field.parent.parent.parent
        if not isinstance(description, addnodes.desc) or not description[0]["ids"]:
            continue
        for name in field.findall(addnodes.literal_strong):
            address = f"{description[0]['ids'][0]}.{name.astext().lstrip('*')}"
            if address not in python.objects:
                name.parent["ids"].append(address)
                python.note_object(address, "parameter", address)


def _from_scikit_learn(app: Sphinx, what: str, name: str, member: Any, *_: Any) -> bool | None:
    """Leave out of the API reference the methods that every scikit-learn estimator has."""
    return (getattr(member, "__module__", None) or "").startswith("sklearn") or None


def _finish_figures(app: Sphinx, doctree: nodes.document) -> None:
    """Join the two outputs of `plots.show`, a picture with its alt text and a caption."""
    for bundle in list(doctree.findall(nodes.container)):
        outputs = _outputs(bundle)
        pictures = [node for mime, node in outputs.items() if mime.startswith("image/")]
        caption = bundle.next_node(descend=False, siblings=True) if pictures else None
        if caption is None or list(_outputs(caption)) != ["text/markdown"]:
            continue
        image = pictures[0].next_node(nodes.image)
        image["alt"] = outputs["text/plain"].astext()
        words = caption.next_node(nodes.paragraph).children
        caption.parent.remove(caption)
        figure = nodes.figure("", image, nodes.caption("", "", *words), classes=["plot"])
        doctree.set_id(figure)
        bundle.replace_self(figure)


def _outputs(node: Any) -> dict[str, Any]:
    if not isinstance(node, nodes.container) or node.get("nb_element") != "mime_bundle":
        return {}
    return {x["mime_type"]: x for x in node.findall(nodes.container) if "mime_type" in x}

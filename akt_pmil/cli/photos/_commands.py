"""``akt-pmil features``, ``search`` and ``audit``. Each imports the library only when it runs."""

from importlib.util import find_spec
from itertools import compress
from pathlib import Path
from typing import Annotated, Literal
from warnings import catch_warnings, warn

from typer import Argument, Option

from akt_pmil.cli import _options as options
from akt_pmil.cli._outputs import Outputs

_ROWS_SHOWN = 10
Kind = Literal["regions", "pretrained", "global", "words"]
SearchFeatures = Literal["classical", "pretrained"]
Method = Literal["tagranker", "pmil-cpb"]


def features(
    folder: options.Photos,
    out: Annotated[
        Path, Option("--out", "-o", metavar="FILE", help="Where to write: .npz or .csv.")
    ] = Path("features.npz"),
    kind: Annotated[
        Kind | None, Option("--features", help="See above. The default is regions.")
    ] = None,
    whole: Annotated[
        bool, Option("--whole", help="One vector for each photo instead of a bag.")
    ] = False,
    network: options.Network = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
) -> None:
    """Turn photos into a bag file, or into one vector each.

    If every photo lies in a subfolder, the outermost one is its label. Features are cached, and a
    photo that cannot be read is named and skipped.

    \b
    Kinds of features:
      regions     a bag of segments, with 50 features each (AKT-MIL)
      pretrained  a bag of 16 cells from a network; needs the deep extra
      global      a vector of 426: colour moments, wavelets and edges (PMIL-CPB)
      words       a vector of 800 visual words, with codebooks learnt from these photos

    \b
    Examples:
      akt-pmil features photos/ --out bags.npz
      akt-pmil features photos/ --features pretrained --whole --out vectors.csv
    """
    from akt_pmil import features as extractors
    from akt_pmil.cli.bags import _photo_folders as folders
    from akt_pmil.io import write_bags, write_csv

    if out.suffix.lower() not in (".npz", ".csv"):
        raise ValueError(f"cannot write {out}: the name must end in .npz or .csv")
    kind = kind or ("pretrained" if network else "regions")
    network = folders.network_name(kind, network)
    photos = extractors.find_photos(folder)
    with Outputs() as outputs:
        scratch = outputs.file(out)
        outputs.protect(photos, network)
        extractor: extractors.PhotoExtractor
        if kind == "words":
            words = extractors.VisualWords(random_state=seed, n_jobs=jobs, verbose=True)
            is_readable = [not isinstance(outcome, str) for outcome in words._outcomes(photos)]
            extractor = words.fit(list(compress(photos, is_readable)) or photos)
        elif kind == "global":
            extractor = extractors.GlobalFeatures(n_jobs=jobs, verbose=True)
        elif not whole:
            extractor = folders.bag_extractor(folders.photo_settings(kind, network), jobs)
        elif network:
            extractor = extractors.PretrainedFeatures(network, verbose=True)
        else:
            extractor = extractors.WholePhotoFeatures(n_jobs=jobs, verbose=True)
        data = folders.photo_bags(extractor, folder, photos)
        n_rows, n_features = sum(map(len, data.bags)), data.bags[0].shape[1]
        if out.suffix.lower() == ".npz":
            write_bags(scratch, data)
        else:
            names = data.feature_names or [f"x{n}" for n in range(1, n_features + 1)]
            keys = {"bag": data.ids} | ({} if data.labels is None else {"label": data.labels})
            bags = zip(data.bags, *keys.values(), strict=True)
            rows = ([*own, *row] for bag, *own in bags for row in bag.tolist())
            write_csv(scratch, [*keys, *names], rows)
    size = f"{n_rows:,} rows of {n_features} features for {len(data.bags):,} photos"
    outputs.report(f"Wrote {size} to {out}")


def search(
    given: options.CollectionOptions,
    query: Annotated[
        str | None,
        Argument(metavar="[QUERY]", help="A tag, or several for one thing: dog,dogs,puppy."),
    ] = None,
    like: Annotated[
        list[Path] | None,
        Option(metavar="PHOTO", help="Find photos like this one; repeat it for several examples."),
    ] = None,
    text: Annotated[
        str | None,
        Option(metavar="WORDS", help="Find photos that fit these words; needs the deep extra."),
    ] = None,
    csv: Annotated[
        Path | None, Option(metavar="OUT", help="Write every photo's score, the best first.")
    ] = None,
    html: options.Html = None,
    top: Annotated[
        int, Option(min=1, metavar="N", help="The most photos in each part of the gallery.")
    ] = 100,
    kind: Annotated[
        SearchFeatures | None,
        Option("--features", help="Classical by default; pretrained (the deep extra) is better."),
    ] = None,
    method: Annotated[
        Method, Option(case_sensitive=False, help="What learns a query from the pictures.")
    ] = "tagranker",
) -> None:
    """Rank every photo by a tag, by examples, by a description, or by several of these.

    Tags may be wrong or missing. For a tag alone, a score is the estimated log odds that the photo
    matches; other scores only give an order. With neither --csv nor --html, the results go to
    search.csv and search.html.

    \b
    Examples:
      akt-pmil search photos/ beach --tags tags.csv
      akt-pmil search photos/ "new york,nyc" --features pretrained --html nyc.html
      akt-pmil search photos/ --like rex1.jpg --like rex2.jpg --features pretrained
      akt-pmil search photos/ --text "a bear in the snow"
    """
    examples = like or []
    if query is None and text is None and not examples:
        raise ValueError("say what to search for: a tag after the folder, --like or --text")
    if text is not None and not text.strip():
        raise ValueError("--text is empty")
    if text and kind == "classical":
        raise ValueError("--text needs pretrained features: leave out --features classical")

    from akt_pmil.cli.bags._photo_folders import network_name
    from akt_pmil.cli.photos._collection import Collection
    from akt_pmil.cli.photos._gallery import search_gallery
    from akt_pmil.features import DEFAULT_TEXT_MODEL, load_photo, search_network
    from akt_pmil.io import write_csv
    from akt_pmil.retrieval import PhotoSearch, match_query

    if not (csv or html):
        csv, html = Path("search.csv"), Path("search.html")
    network = given.network or (DEFAULT_TEXT_MODEL if text else None)
    kind = kind or ("pretrained" if network else "classical")
    network = network_name(kind, network)
    collection = Collection(given.folder, given.tags, given.by_folder)
    with Outputs() as outputs:
        csv_scratch, html_scratch = outputs.file(csv), outputs.file(html)
        outputs.protect([*collection.files, *examples], network)

        # Whatever can be refused is refused before the slow part, describing the photos.
        for example in examples:
            try:
                load_photo(example)
            except ValueError as error:
                raise ValueError(f"the example {error}") from None
        if query is not None or given.tags or given.by_folder:
            collection.read_tags()
        if query is not None and not any(collection.tags):
            raise ValueError(
                f"the photos in {given.folder} carry no keywords: give a table with --tags, or "
                "use --folders, --like or --text"
            )
        tagged = None if query is None else match_query(query, collection.tags).tagged
        words = search_network(network).transform_text([text])[0] if text and network else None

        model = PhotoSearch(method=method, random_state=given.seed)
        X, rows, example_vectors = collection.fit(model, network, given.jobs, examples)
        with catch_warnings(record=True, action="always") as caught:
            similarity = None if words is None else X @ words
            scores = model.search(query, like=example_vectors, text=similarity)
        about = f"Method: {method}. Features: {kind}." if query else f"Features: {kind}."
        for warning in caught:
            warn(warning.message, stacklevel=1)
            about += f" Warning: {warning.message}."
        results = collection.rank(rows, scores, tagged, is_log_odds=not (examples or text))
        if csv:
            cells = zip(results.name, results.score.map("{:.6f}".format), strict=True)
            write_csv(csv_scratch, ["file", "score"], cells)
        if html:
            names = ", ".join(example.name for example in examples)
            wishes = [query, text and f"“{text}”", names and f"like {names}"]
            title = "; ".join(filter(None, wishes))
            page = search_gallery(html, title, about, results, examples, top, given.jobs)
            html_scratch.write_text(page, "utf-8", errors="replace")
    for result in results[:_ROWS_SHOWN].itertuples():
        note = "  (not tagged)" if query and not result.tagged else ""
        outputs.report(f"{result.score:7.2f}  {result.name}{note}")
    total = f"Ranked {len(results):,} photos"
    total += f", {results.tagged.sum():,} with the tag." if query else "."
    if "mark" in results:
        n_doubtful, n_missing = (sum(results.mark == mark) for mark in ("doubtful", "missing"))
        total += f" Doubtful: {n_doubtful:,}. Likely missing: {n_missing:,}."
    outputs.report(f"{total}\nWrote {' and '.join(str(path) for path in (csv, html) if path)}")


def audit(
    given: options.CollectionOptions,
    csv: Annotated[
        Path | None,
        Option(metavar="OUT", help="Write the pairs of photo and tag, the most doubtful first."),
    ] = None,
    html: options.Html = None,
    top: Annotated[
        int, Option(min=1, metavar="N", help="The most suggestions in the gallery.")
    ] = 2000,
    threshold: Annotated[
        float, Option(min=0, max=1, metavar="P", help="Suggest a change where doubt is above this.")
    ] = 0.5,
    kind: Annotated[
        SearchFeatures,
        Option("--features", help="Pretrained needs the deep extra. Classical is far worse."),
    ] = "pretrained",
) -> None:
    """Check every tag of every photo, and suggest which to remove and which to add.

    Doubt is the estimated chance that a tag is wrong, or wrongly missing. In the gallery you accept
    or reject each suggestion, and download a corrected tags file. Photos and their tags are never
    changed. Photos without keywords are tagged by their subfolders. With neither --csv nor --html,
    the results go to audit.csv and audit.html.

    \b
    Examples:
      akt-pmil audit photos/ --tags tags.csv
      akt-pmil audit animals/ --folders
    """
    if kind == "pretrained" and not (find_spec("torch") and find_spec("transformers")):
        raise ModuleNotFoundError(
            "the audit uses a pretrained network: run `pip install '.[deep]'` in a clone of "
            "akt-pmil, or add --features classical, with which most suggestions may be wrong"
        )

    from akt_pmil.cli.bags._photo_folders import network_name
    from akt_pmil.cli.photos._collection import Collection
    from akt_pmil.cli.photos._gallery import audit_gallery
    from akt_pmil.io import write_csv

    if not (csv or html):
        csv, html = Path("audit.csv"), Path("audit.html")
    network = network_name(kind, given.network)
    collection = Collection(given.folder, given.tags, given.by_folder)
    with Outputs() as outputs:
        csv_scratch, html_scratch = outputs.file(csv), outputs.file(html)
        outputs.protect(collection.files, network)
        names, source = collection.names, collection.read_tags_to_check()
        pairs, notes = collection.audit(network, given.seed, given.jobs)
        suggestions = [pair for pair in pairs if pair.doubt > threshold]
        n_doubtful = sum(pair.tagged for pair in suggestions)
        counts = f"Doubtful: {n_doubtful:,}. Likely missing: {len(suggestions) - n_doubtful:,}."
        caveat = "Mistakes that the pictures do not reveal are not counted."
        if kind == "classical":
            caveat += " With classical features, most suggestions may be wrong."
        about = [f"Tags: {source}. Features: {kind}.", *notes, f"{counts} {caveat}"]
        if csv:
            rows = ((names[p.photo], p.tag, int(p.tagged), f"{p.doubt:.6f}") for p in pairs)
            write_csv(csv_scratch, ["file", "tag", "tagged", "doubt"], rows)
        if html:
            page = audit_gallery(html, collection, " ".join(about), suggestions, top, given.jobs)
            html_scratch.write_text(page, "utf-8", errors="replace")
    for pair in suggestions[:_ROWS_SHOWN]:
        change = "remove" if pair.tagged else "add"
        outputs.report(f"{pair.doubt:5.2f}  {names[pair.photo]}: {change} {pair.tag}")
    outputs.report("\n".join(about))
    outputs.report(f"Wrote {' and '.join(str(path) for path in (csv, html) if path)}")

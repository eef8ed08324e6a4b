"""The `reproduce` command, on a book of two toy notebooks."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import nbformat
import pandas as pd
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from akt_pmil import __version__
from akt_pmil._runner import read_record, write_rows
from akt_pmil._runner._cells import key_of
from akt_pmil.cli import main
from akt_pmil.experiments import run
from akt_pmil.experiments.book._notebooks import parse_value
from akt_pmil.experiments.book._publish import publish
from akt_pmil.experiments.book._republish import republish
from akt_pmil.experiments.science import scorecard

ROOT = Path(__file__).parents[2]
RUN = """
from toy_protocol import TOY, cells
from akt_pmil.experiments import run
frame = run(TOY, cells(n_repeats, methods))
"""
DRAW = """
import matplotlib.pyplot as plt
from akt_pmil.experiments import plots
figure, axes = plt.subplots(figsize=(3, 2))
axes.plot(frame.score, **plots.style("AKT-MIL"))
plots.show(figure, caption="Scores, *all* of them.", alt="A jagged line.")
plots.table(frame[["score"]].head(2).assign(note="<b>text</b>"))
plots.text(f"There are {len(frame)} rows.")
if n_repeats < 3:
    import warnings
    warnings.warn("few repeats")
"""
PAGE = """# Drawn

See [the report](../book/run.md).

<!-- how to get the code -->
"""


def modified(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture
def book(toy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root = tmp_path / "sources"
    (root / "notebooks").mkdir(parents=True)
    shutil.copytree(ROOT / "book/_static", root / "book/_static")
    for name in ("references.bib", "references.md"):
        shutil.copy(ROOT / "book" / name, root / "book")
    shutil.copy(ROOT / "_config.yml", root)
    (root / "_toc.yml").write_text(
        "format: jb-book\nroot: book/chapters/drawn\nchapters: [file: book/run]\n"
    )
    (root / "book/run.md").write_text(
        "# Run\n\n<!-- the report of this build -->\n\n<!-- the table of files -->\n"
    )
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    for name, code in {"plain": RUN, "drawn": RUN + DRAW}.items():
        parameters = 'n_repeats = 8\nmethods = ["mean", "median"]'
        cells = [
            new_markdown_cell(PAGE),
            new_code_cell(parameters, metadata={"tags": ["parameters"]}),
            new_code_cell(code),
        ]
        nbformat.write(new_notebook(cells=cells, metadata=kernel), root / f"notebooks/{name}.ipynb")
    return root


@pytest.fixture
def reproduce(book, capfd):
    def call(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(["reproduce", *line.split()])
        printed = capfd.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return call


@pytest.mark.parametrize(
    ("text", "default", "value"),
    [
        ("1e-3", "0.1", 0.001),
        ("-2", "1", -2),
        ("false", "True", False),
        ("None", "3", None),
        ("no", '"x"', "no"),
        ("MIL-CPB", '"x"', "MIL-CPB"),
        ("0.2", "[0.5, 1.0]", [0.2]),
        ("0.2,1", "(0.5, 1.0)", [0.2, 1]),
        ("[0.2, 1e-3]", "[0.5]", [0.2, 0.001]),
        ("[SIL-SVM, AKT-MIL (λ = 1)]", '["x"]', ["SIL-SVM", "AKT-MIL (λ = 1)"]),
        ("corel2000,corel5k", '["x"]', ["corel2000", "corel5k"]),
        ('["a", "b"]', "None", ["a", "b"]),
    ],
)
def test_typed_values(text, default, value):
    assert repr(parse_value(text, default)) == repr(value)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plane", "no notebook 'plane'; the notebooks are drawn, plain"),
        ("plain -p n_repeat 2", "'n_repeat'; the parameters are:\n  plain: n_repeats, methods"),
        ("plain -p n_repeats", "-p takes a name and a value"),
        ("plain -p n_repeats 1 -p n_repeats 2", "-p n_repeats takes one value, but got 1 and 2"),
        ("plain --papers", "--papers chooses its own notebooks"),
        ("plain -p methods [mean", "cannot read [mean as a list"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(reproduce, line, message):
    assert message in reproduce(line, status=1).err
    assert not Path("_build").exists()


def test_other_parameters_give_a_book_and_change_no_source(
    toy, book, reproduce, tmp_path, monkeypatch
):
    monkeypatch.setenv("AKT_PMIL_REPOSITORY", "https://github.com/made/up")
    before = modified(book)
    printed = reproduce("-p n_repeats 2 -p methods median --jobs 1 --out elsewhere")
    html = tmp_path / "elsewhere/_build/html"
    assert printed.out.splitlines()[-1] == str(html / "index.html")
    assert "toy on small: computing 2 cells" in printed.err
    assert "0 rows recomputed, 4 new, 0 read" in printed.out
    assert "1 cell of median warned, as in RuntimeWarning: slow to settle" in printed.out
    assert toy.notes("computed") == ["small median 0", "small median 1"]  # once for two notebooks
    page = (html / "book/chapters/drawn.html").read_text() + (html / "book/run.html").read_text()
    for expected in [
        'alt="A jagged line."',
        "<figcaption>",
        "<em>all</em>",
        "There are 4 rows.",
        f"akt-pmil {__version__}",
        'git<span class="w"> </span>clone<span class="w"> </span>https://github.com/made/up.git',
        'href="https://github.com/made/up/blob/HEAD/notebooks/drawn.ipynb"',
        'href="https://mybinder.org/v2/gh/made/up/HEAD?urlpath=lab/tree/notebooks/drawn.ipynb"',
        'href="https://colab.research.google.com/github/made/up/blob/colab/drawn.ipynb"',
        "4 new",
        "This is a rerun",
        "UserWarning: few repeats",
    ]:
        assert expected in page
    assert "computing 2 cells" not in page and "reading small" not in page
    assert "&lt;b&gt;text&lt;/b&gt;</td>" in page
    first, install, *_ = nbformat.read(html / "_sources/book/chapters/drawn.ipynb", 4).cells
    assert "(https://github.com/made/up/blob/HEAD/book/run.md)" in first.source
    assert "akt-pmil[notebooks] @ git+https://github.com/made/up.git@HEAD" in install.source
    (table,) = html.glob("_downloads/*/toy.csv")
    assert len(pd.read_csv(table)) == 4
    publish(tmp_path / "elsewhere")
    assert modified(book) == before


def test_no_event_loop_is_left_open(reproduce, monkeypatch):
    loops, new_event_loop = [], asyncio.new_event_loop

    def remember():
        loops.append(new_event_loop())
        return loops[-1]

    monkeypatch.setattr(asyncio, "new_event_loop", remember)
    reproduce("plain --no-build --jobs 1")
    assert {loop.is_closed() for loop in loops} == {True}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("stop", "jobs_before", "jobs_after"),
    [
        ("SIGKILL", 2, 1),
        pytest.param("SIGKILL", 1, 2, marks=pytest.mark.slow),
        pytest.param("SIGINT", 2, 2, marks=pytest.mark.slow),
        pytest.param("SIGTERM", 2, 1, marks=pytest.mark.slow),
    ],
)
def test_a_killed_run_resumes(
    toy, reproduce, wait_until, monkeypatch, stop, jobs_before, jobs_after
):
    Path("hold").touch()
    (temporary := Path("temporary").resolve()).mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    line = "plain --full --no-build --jobs"
    command = [sys.executable, "-m", "akt_pmil", "reproduce", *line.split(), str(jobs_before)]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # background jobs do not
    with psutil.Popen(command, stderr=subprocess.DEVNULL, preexec_fn=heed_ctrl_c) as process:
        wait_until(lambda: len(toy.notes("held")) > 5 or process.poll() is not None)
        descendants = process.children(recursive=True)
        process.send_signal(getattr(signal, stop))
    wait_until(lambda: not any(map(_alive, descendants)))
    assert stop == "SIGKILL" or list(temporary.iterdir()) == []
    assert len(set(toy.notes("received"))) == len(toy.notes("received"))
    n_saved = len(list(Path("_build/cells/toy").glob("[!.]*.json")))
    assert 4 < n_saved < 16

    Path("hold").unlink()
    Path("computed").unlink()
    n_checked = 4  # two of each method
    assert f"{n_saved - n_checked} cells resumed" in reproduce(f"{line} {jobs_after}").out
    assert len(toy.notes("computed")) == 16 - n_saved + n_checked
    assert not Path("_build/cells").exists()
    resumed = pd.read_csv("_build/results/toy.csv")
    unbroken = run(toy.TOY, toy.cells())[list(resumed)]
    assert sorted(resumed.to_numpy().tolist()) == sorted(unbroken.to_numpy().tolist())


def _alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
def test_published_rows_and_chapters_hold_until_the_code_goes_wrong(book, reproduce, configure):
    republish("toy", ["drawn"], jobs=1)
    assert read_record(book / "book/results/toy.csv")["n_cells"] == 16
    assert [path.name for path in book.glob("book/chapters/*")] == ["drawn.ipynb"]

    assert "4 rows recomputed, 0 new, 28 read; 0 cells differing" in reproduce("drawn --jobs 1").out
    before = modified(book)
    publish(Path())
    assert modified(book) == before  # byte for byte the same
    configure(progress="none")
    nbval = [
        sys.executable,
        "-m",
        "pytest",
        "--nbval",
        "--nbval-current-env",
        book / "book/chapters",
    ]
    assert subprocess.run(nbval).returncode == 0

    Path("wrong-sign").touch()
    printed = reproduce("drawn --no-build --jobs 1", status=1)
    assert "differs: dataset=small, method=mean, repeat=0: score is -" in printed.out


@pytest.mark.slow
def test_only_a_run_of_all_notebooks_drops_the_rows_that_none_asks_for(book):
    republish("toy", ["plain"], jobs=1)
    (book / "notebooks/drawn.ipynb").unlink()
    source = book / "notebooks/plain.ipynb"
    source.write_text(source.read_text().replace("n_repeats = 8", "n_repeats = 1"))
    (book / "book/results/unused.csv").touch()
    for notebooks, n_cells, n_files in [(["plain"], 16, 3), (None, 2, 2)]:
        republish("*", notebooks, jobs=1)
        assert read_record(book / "book/results/toy.csv")["n_cells"] == n_cells
        assert len(list(book.glob("book/results/*"))) == n_files


@pytest.mark.parametrize(
    ("n_tipped", "margin", "status", "message"),
    [
        (1, 1.0, 0, "The tables and verdicts agree"),
        (1, 0.0, 1, "It is good (here): the verdict is now 'holds', published 'fails'"),
        (5, 1.0, 1, "has changed: mean on small"),
    ],
)
def test_a_full_run_allows_a_few_differing_cells_but_no_other_verdict(
    toy, book, reproduce, monkeypatch, n_tipped, margin, status, message
):
    cells = toy.cells(40, ["mean"])
    write_rows(book / "book/results/toy.csv", {key_of(x): [{"auc": 0.5}] for x in cells}, {})
    tipped = replace(
        toy.TOY, compute=lambda data, repeat, **_: [{"auc": 0.5 + 0.002 * (repeat < n_tipped)}]
    )

    def execute(source, target, parameters, settings, scratch):
        with monkeypatch.context() as kernel:
            kernel.setenv(*settings.environment().popitem())
            run(tipped, cells)

    def card():
        verdict = "holds" if run(tipped, cells)["auc"].max() > 0.5 + margin else "fails"
        return pd.DataFrame([{"Claim": "It is good", "Setting": "here", "Verdict": verdict}])

    monkeypatch.setattr("akt_pmil.experiments.book.reproduce.execute", execute)
    monkeypatch.setattr(scorecard, "akt_mil", card)
    monkeypatch.setattr(scorecard, "pmil_cpb", lambda: card()[:0])
    printed = reproduce("plain --full --no-build --jobs 1", status).out
    assert message in printed and "differs: dataset=small, method=mean, repeat=0" in printed


@pytest.mark.slow
def test_a_failing_notebook_is_named(reproduce):
    printed = reproduce("plain -p methods mode --jobs 1", status=1)
    assert "plain failed with AttributeError" in printed.err
    assert "in the cell dataset=small, method=mode" in Path("_build/chapters/plain.log").read_text()

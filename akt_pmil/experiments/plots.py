"""The book's figures, tables and numbers. Importing this module sets matplotlib's style."""

import io
import re
import zlib
from base64 import b64encode
from typing import Any

import pandas as pd

from akt_pmil._system import require
from akt_pmil.methods import METHODS

require("matplotlib", "book")
require("IPython", "book")

import matplotlib.pyplot as plt  # noqa: E402
from IPython.display import Markdown, display  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402
from matplotlib.image import AxesImage  # noqa: E402
from PIL import Image  # noqa: E402

__all__ = ["COLORS", "color", "show", "style", "table", "text"]

#: Okabe and Ito's colours, and three of Paul Tol's muted ones.
COLORS = {
    "blue": "#0072B2",
    "vermilion": "#D55E00",
    "green": "#009E73",
    "orange": "#E69F00",
    "pink": "#CC79A7",
    "sky": "#56B4E9",
    "indigo": "#332288",
    "wine": "#882255",
    "olive": "#999933",
    "grey": "#777777",
    "black": "#000000",
}

# What figures show beside the methods of the table.
_OTHER_STYLES = {
    "AKT-MIL (λ = 0.5)": ("wine", "s", "--"),
    "MIL-CPB (σ = 1)": ("grey", "X", ":"),
    "AKT-MIL (λ = 1)": ("grey", "X", ":"),
    "FewShotMIL (no sources)": ("blue", "x", ":"),
    "TagRanker (all images)": ("blue", "*", "-"),
    "Probe (class token)": ("sky", "v", "--"),
    "Probe (class token and mean patch)": ("indigo", "x", ":"),
    "SigLIP text search": ("green", "P", "-."),
    "Initial ranking": ("grey", "X", ":"),
}
_DPI = 150

plt.rcParams.update(
    {
        "axes.axisbelow": True,
        "axes.grid": True,
        "axes.prop_cycle": plt.cycler(color=list(COLORS.values())),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": "medium",
        "figure.constrained_layout.use": True,
        "figure.figsize": (5.4, 3.6),
        "font.size": 11,
        "grid.color": "#E8E8E8",
        "image.cmap": "cividis",
        "legend.frameon": False,
        "lines.linewidth": 1.6,
        "lines.markersize": 5.5,
    }
)


def style(method: str) -> dict[str, Any]:
    """Give the colour, marker, line and label of a method, as keywords for ``Axes.plot``.

    Parameters
    ----------
    method : str
        The method's name in the book. Any other name gets a style that depends on the name alone.

    Examples
    --------
    >>> style("AKT-MIL")
    {'color': '#D55E00', 'marker': 'o', 'linestyle': '-', 'label': 'AKT-MIL'}
    """
    number = zlib.crc32(method.encode())
    by_name = (list(COLORS)[number % len(COLORS)], "1234+"[number % 5], ":")
    declared = METHODS[method].style if method in METHODS else _OTHER_STYLES.get(method)
    name, marker, line = declared or by_name
    return {"color": COLORS[name], "marker": marker, "linestyle": line, "label": method}


def color(method: str) -> str:
    """Give the colour of a method.

    Parameters
    ----------
    method : str
        As for :func:`style`.
    """
    return style(method)["color"]


def show(figure: Figure, caption: str, alt: str) -> None:
    """Show a figure in a notebook, and close it.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        It is drawn on white, whatever the page's theme.
    caption : str
        One paragraph of MyST Markdown, shown below the figure.
    alt : str
        What the figure shows, for a reader who cannot see it.
    """
    drawn, packed = io.BytesIO(), io.BytesIO()
    figure.savefig(drawn, format="png", dpi=_DPI, facecolor="white", bbox_inches="tight")
    picture = Image.open(drawn).convert("RGB")
    if any(len(image.get_shape()) == 3 for image in figure.findobj(AxesImage)):
        mime = "image/jpeg"
        picture.save(packed, "jpeg", quality=82, optimize=True)
    else:
        mime = "image/png"
        palette = picture.quantize(method=Image.Quantize.MAXCOVERAGE)
        palette.save(packed, "png", optimize=True)
    plt.close(figure)
    display(
        {mime: b64encode(packed.getvalue()).decode(), "text/plain": alt},
        metadata={mime: {"alt": alt, "width": picture.width * 110 // _DPI}},
        raw=True,
    )
    text(caption)


def table(
    frame: pd.DataFrame | pd.Series, caption: str = "", *, digits: int = 3, index: bool = True
) -> None:
    """Show a whole data frame in a notebook, as a table that scrolls sideways where it must.

    Parameters
    ----------
    frame : pandas.DataFrame or pandas.Series
        Its text is shown as text, never as markup.
    caption : str
        MyST Markdown, shown above the table.
    digits : int
        Decimals of the floating-point numbers.
    index : bool
        Whether to show the row labels.
    """
    frame = pd.DataFrame(frame)
    html = frame.to_html(border=0, float_format=f"{{:z.{digits}f}}".format, na_rep="–", index=index)
    html = re.sub(r"\n *", "", html)
    html = re.sub(r"<td>(?=[^<]{32})", '<td class="prose">', html)
    html = re.sub(r"(\[[-+\d.]+,) ", r"\1&nbsp;", html)  # an interval stays on one line
    if caption:
        text(caption)
    display({"text/html": f'<div class="scrolling" tabindex="0">{html}</div>'}, raw=True)


def text(markdown: str) -> None:
    """Show prose that holds computed numbers, in Jupyter and in the book alike.

    Parameters
    ----------
    markdown : str
        Usually an f-string. Tag its cell ``remove-input``, and the book shows only the prose.
    """
    display(Markdown(markdown), include=["text/markdown"])

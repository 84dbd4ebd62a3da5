"""One look for every plot. Colours are Okabe and Ito's, and a marker or a label backs each up."""

import io
from contextlib import AbstractContextManager

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, RED, GREY, INK = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#999999",
    "#222222",
)

STYLE = {
    "font.size": 9.5,
    "text.parse_math": False,  # a $ in a user's name is a dollar sign
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "gnnformer",
}


def styled() -> AbstractContextManager[None]:
    return matplotlib.rc_context(STYLE)  # type: ignore[arg-type]


def new_axes(height: float = 3.0, left: float = 0.75, width: float = 5.4) -> Axes:
    """Sizes are in inches. Fixed margins spare the second drawing that a layout engine needs."""
    bottom, top, right = 0.55, 0.35, 0.15
    box = (left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height)
    return Figure((width, height)).add_axes(box)


def legend_above(axes: Axes) -> None:
    axes.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=4,
        borderaxespad=0,
        handletextpad=0.3,
        columnspacing=1.2,
    )


def to_svg(axes: Axes) -> str:
    text = io.StringIO()
    axes.figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})  # type: ignore[union-attr]
    return text.getvalue()

"""A Matplotlib figure that needs no display, and on which users' text stays text."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def shortened(text: str, width: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else f"{text[: width - 1]}…"


@contextmanager
def canvas(path: Path, inches: tuple[float, float], title: str, caption: str) -> Iterator[Figure]:
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure(inches, dpi=130, layout="constrained")
        figure.suptitle(title, fontsize=12)
        figure.supxlabel(textwrap.fill(caption, int(14 * inches[0])), fontsize=9, color="0.3")
        yield figure
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path)

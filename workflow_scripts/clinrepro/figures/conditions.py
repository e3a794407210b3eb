"""The map of conditions' embeddings, by chapter."""

import itertools
from collections import Counter
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray
from sklearn.manifold import TSNE

from clinrepro.figures.canvas import shortened

MOST_CHAPTERS, MOST_LABELS = 20, 30


def nearest(vectors: NDArray[np.float32], count: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Each one's nearest others by cosine, and those cosines."""
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = units @ units.T
    np.fill_diagonal(cosines, -np.inf)
    others = np.argsort(-cosines, axis=1, kind="stable")[:, : min(count, max(len(vectors) - 1, 0))]
    return others, np.take_along_axis(cosines, others, 1)


def draw_map(
    figure: Figure, vectors: NDArray[np.float32], titles: Sequence[str], chapters: Sequence[str]
) -> None:
    """The conditions come commonest first, and are labelled in that order where there is room."""
    axes = figure.subplots()
    axes.set(xticks=[], yticks=[])
    if len(vectors) < 4 or vectors.shape[1] < 2:
        axes.text(0.5, 0.5, "Too few conditions are common enough to show.", ha="center")
        return
    perplexity = min(30, (len(vectors) - 1) / 5 + 1)
    points = TSNE(perplexity=perplexity, metric="cosine", random_state=0).fit_transform(vectors)
    points = (points - points.min(0)) / np.ptp(points, axis=0).clip(min=1e-9)
    for point, other in zip(points, points[nearest(vectors, 1)[0][:, 0]], strict=True):
        axes.plot(*zip(point, other, strict=True), color="0.8", linewidth=0.6, zorder=1)

    shown = sorted(name for name, _ in Counter(filter(None, chapters)).most_common(MOST_CHAPTERS))
    kinds = np.array([shown.index(chapter) if chapter in shown else len(shown) for chapter in chapters])
    styles = itertools.product("os^", map(matplotlib.colormaps["tab10"], range(10)))
    handles = {
        shortened([*shown, "No chapter" if len(shown) < MOST_CHAPTERS else "Other"][kind], 42): axes.scatter(
            points[kinds == kind, 0],
            points[kinds == kind, 1],
            s=36,
            marker=marker,
            color=colour,
            edgecolor="white",
            linewidth=0.4,
            zorder=2,
        )
        for kind, (marker, colour) in zip(np.unique(kinds), styles, strict=False)
    }
    if shown:
        axes.legend(handles.values(), handles.keys(), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)

    labelled: list[NDArray[np.float32]] = []
    for point, title in zip(points, titles, strict=True):
        if len(labelled) < MOST_LABELS and all(
            (abs(point - other) > (0.22, 0.025)).any() for other in labelled
        ):
            labelled.append(point)
            axes.annotate(
                shortened(title, 30),
                point,
                (0, 5),
                textcoords="offset points",
                ha="center",
                fontsize=7.5,
                path_effects=[withStroke(linewidth=2.5, foreground="white")],
            )
    axes.set(xlim=(-0.13, 1.13), ylim=(-0.04, 1.06))

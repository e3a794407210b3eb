"""Draw the map of a pre-trained model's conditions, and list each common one's nearest neighbours."""

import numpy as np
from safetensors import safe_open

from clinrepro.figures.canvas import canvas
from clinrepro.figures.conditions import draw_map, nearest
from clinrepro.jobs import Job, Json, read_json
from clinrepro.reporting.formats import markdown
from clinrepro.reporting.grids import ABSENT, Grid
from clinrepro.visits.histories import Histories
from clinrepro.visits.sharing import COMMON_SHARE, FEWEST_PATIENTS
from clinrepro.visits.window import FIRST_CONDITION

MOST_CONDITIONS, NEIGHBOURS = 1000, 10


def draw_conditions(job: Job) -> Json:
    run, train = job.need("run"), Histories.load(job.need("cohort").output("histories"), "train")
    conditions = read_json(run.output("model"))["conditions"]
    width = len(conditions["titles"])
    patients = train.had(width).sum(0)
    shown = np.argsort(-patients, kind="stable")[: min(MOST_CONDITIONS, (patients >= FEWEST_PATIENTS).sum())]
    with safe_open(run.output("weights"), "numpy") as file:
        vectors = file.get_tensor("body.tokens.weight")[FIRST_CONDITION + shown]
    titles, chapters = ([conditions[key][index] for index in shown] for key in ("titles", "chapters"))

    title = f"Conditions as {job.names['model']} embeds them"
    data = f"Data: {job.settings['data']}. Conditions of at least {FEWEST_PATIENTS} training patients."
    with canvas(
        job.output("figure"),
        (12, 8),
        title,
        f"t-SNE by cosine; a line joins each to its nearest neighbour. {data}",
    ) as figure:
        draw_map(figure, vectors, titles, chapters)
    rows = [
        [
            [titles[row]],
            [chapters[row] or ABSENT],
            ["; ".join(map("{} {:.2f}".format, (titles[other] for other in others), cosines))],
        ]
        for row, (others, cosines) in enumerate(zip(*nearest(vectors, NEIGHBOURS), strict=True))
        if patients[shown[row]] >= COMMON_SHARE * len(train)
    ]
    grid = Grid(
        title,
        ["Condition", "Chapter", "Nearest, with cosine"],
        rows,
        [data, f"Rows: those of {COMMON_SHARE:.0%} or more."],
    )
    job.output("neighbours").write_text(markdown([grid]), "utf-8")
    return {"conditions": len(shown)}

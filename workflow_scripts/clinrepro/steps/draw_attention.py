"""Draw what each token of one test patient attends to, in a pre-trained BEHRT's last layer."""

import numpy as np
import torch
from safetensors.torch import load_file

from clinrepro.figures.canvas import canvas, shortened
from clinrepro.jobs import Job, Json, read_json
from clinrepro.models import behrt
from clinrepro.visits.histories import Histories
from clinrepro.visits.window import SEP, last_tokens, tokens_of

TOKENS, MOST_TOKENS = 26, 48  # what reads well


def draw_attention(job: Job) -> Json:
    run, test = job.need("run"), Histories.load(job.need("cohort").output("histories"), "test")
    stored = read_json(run.output("model"))
    options, titles = behrt.Options.model_validate(stored["options"]), stored["conditions"]["titles"]
    model = behrt.build_masked(options, len(titles)).eval()
    model.load_state_dict(load_file(run.output("weights")))

    lengths = np.diff(test.first_entries[test.first_visits]) + test.visit_counts + 1
    patient = test.take(np.argmin(abs(lengths - TOKENS), keepdims=True))
    tokens = tokens_of(last_tokens(patient, min(options.max_tokens, MOST_TOKENS), len(titles)))
    with torch.no_grad():
        weights = model.body.attention(tokens).numpy()
    words = ["CLS", "SEP", "MASK", *(shortened(title, 36) for title in titles), "unseen in training"]
    labels = [
        words[token] if token <= SEP else f"{words[token]}, age {age // 12 if age < 1080 else '90+'}"
        for token, age in zip(tokens.ids, tokens.ages, strict=True)
    ]

    privacy = "PRIVATE: this is one patient's record. " * (job.names["audience"] == "private")
    caption = (
        f"{privacy}Each row attends to the columns; last layer, mean of heads. Data: {job.settings['data']}."
    )
    with canvas(
        job.output("figure"), (11, 10), f"One patient's attention in {job.names['model']}", caption
    ) as figure:
        axes = figure.subplots()
        figure.colorbar(axes.imshow(weights, cmap="Blues", vmin=0), shrink=0.6, label="attention")
        axes.set_xticks(
            range(len(labels)), labels, rotation=60, ha="right", rotation_mode="anchor", fontsize=8
        )
        axes.set_yticks(range(len(labels)), labels, fontsize=8)
        for end in np.flatnonzero(tokens.ids[:-1] == SEP) + 0.5:
            axes.axhline(end, color="white", linewidth=1)
            axes.axvline(end, color="white", linewidth=1)
    return {"tokens": len(labels)}

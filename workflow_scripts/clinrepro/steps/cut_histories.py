"""Make one example of each patient. Its input is stored apart from its target, and holds nothing later."""

from collections import Counter

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from clinrepro.cohorts.overlap import SPLITS
from clinrepro.jobs import Job, Json
from clinrepro.visits.cuts import draw_cuts, target_ends
from clinrepro.visits.histories import Histories


def cut_histories(job: Job) -> Json:
    cohort, months = job.need("cohort"), job.settings["months"]
    arrays, sizes, left_out = Json(), Json(), Counter[str]()
    for split in SPLITS:
        histories = Histories.load(cohort.output("histories"), split)
        with safe_open(cohort.output("histories"), "numpy") as file:
            rows, keys, until = (
                file.get_tensor(f"{split}.{name}") for name in ("rows", "keys", "observed_until")
            )
        cuts = draw_cuts(histories, keys, until, cohort.settings["min_visits"] - 1, months)
        ends = target_ends(histories, cuts, months)
        kept = np.flatnonzero((cuts > 0) & (ends > cuts))
        left_out[f"without {months} months of record after any cut"] += int((cuts == 0).sum())
        left_out[f"with no visit in the {months} months"] += int((cuts > 0).sum()) - len(kept)
        arrays |= histories.take(kept, 0, cuts[kept]).arrays(split)
        arrays |= histories.take(kept, cuts[kept], ends[kept]).arrays(f"{split}.target")
        arrays[f"{split}.rows"], sizes[split] = rows[kept], len(kept)
    save_file(arrays, job.output("histories"))
    return sizes | {
        "left_out": dict(+left_out),
        "entries": sum(len(arrays[f"{split}.conditions"]) for split in SPLITS),
        "visits": sum(len(arrays[f"{split}.sizes"]) for split in SPLITS),
        "conditions": cohort.results["conditions"],
        "known_conditions": cohort.results["known_conditions"],
        "is_empty": not all(sizes.values()),
    }

"""L1 logistic regression on which words and adjacent word pairs a note holds: the cheap baseline."""

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt

from clinrepro.tasks.coding_data import Lexicon
from clinrepro.tasks.coding_linear import Keys, LinearModel
from clinrepro.tasks.coding_options import LinearOptions
from clinrepro.text.documents import UNK
from clinrepro.training.working_sets import WorkingSets


class Options(LinearOptions):
    c: PositiveFloat = 3.0
    min_notes: PositiveInt = 2  # for pairs as for words


def build(options: Options, lexicon: Lexicon) -> LinearModel:
    def words_and_pairs(ids: NDArray[np.int32]) -> Keys:
        known = ids != UNK
        pairs = ids[:-1].astype(np.int64) * lexicon.id_count + ids[1:]
        return np.concatenate([ids[known], pairs[known[:-1] & known[1:]]])

    return LinearModel(
        keys=words_and_pairs,
        counts=False,
        min_notes=options.min_notes,
        classifier=WorkingSets(alpha=1 / options.c),
        layout="csc",
    )

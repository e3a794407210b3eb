"""DR-CAML (Mullenbach et al. 2018): CAML, whose w_l is drawn towards an encoding z_l of its description.

The penalty is the release's, λ Σ_{l: y_l = 1} mean_k (z_lk - w_lk)², for which λ was chosen. The release
pairs descriptions with the wrong codes, and this does not.
"""

import copy

import numpy as np
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from clinrepro.layers.convolution import Convolution
from clinrepro.layers.ragged import upload
from clinrepro.models.caml import Caml
from clinrepro.models.caml import Options as CamlOptions
from clinrepro.tasks.coding_data import Lexicon
from clinrepro.tasks.coding_model import Batch, Tokens


class Options(CamlOptions):
    description_weight: NonNegativeFloat = 10.0  # λ

    @property
    def texts_per_code(self) -> int:
        return 1


class DrCaml(Caml):
    def __init__(self, options: Options, lexicon: Lexicon) -> None:
        super().__init__(options, lexicon)
        self.weight, self.titles, half = options.description_weight, lexicon.texts, options.window // 2
        self.title_words = copy.deepcopy(self.words)
        self.title_convolution = Convolution(
            options.embedding_size, options.filters, options.window, half, half
        )
        self.title_output = nn.Linear(options.filters, options.filters)
        nn.init.xavier_uniform_(self.title_output.weight)

    def objective(self, batch: Batch[Tokens]) -> Tensor:
        assert batch.truth_on_host is not None
        loss, notes_with = super().objective(batch), batch.truth.sum(0)
        if not len(rows := np.flatnonzero(batch.truth_on_host.any(0))):
            return loss
        titles, present = Tokens.of(self.titles.take(rows), loss.device), upload(rows, loss.device)
        features, positions = self.title_convolution(self.title_words(titles.ids), titles.layout)
        z = self.title_output(positions.pad(features.tanh(), -1).max(1).values)
        distances: Tensor = (z - self.head.output.weight.index_select(0, present)).square().mean(1)
        return loss + self.weight * (notes_with[present] * distances).sum() / len(batch.truth)


build = DrCaml

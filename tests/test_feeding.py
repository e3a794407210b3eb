"""A training step must never wait for its GPU. PyTorch's meta device stands in for one: it holds no values,
so reading one back fails, as does mixing its tensors with the host's."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import torch

from clinrepro.layers import chunked_attention, convolution, label_attention, recurrent, text_encoder
from clinrepro.training.loop import Trainer
from small_models import NEURAL, small_trainer
from test_clinicalbert import fine_tuner, pretrainer
from test_mime import RUNS, random_patients
from test_mime import trainer_of as nested_trainer
from test_visit_models import MODELS, trainer_of

TRAINERS = (
    {name: partial(small_trainer, name, max_tokens=4) for name in NEURAL}
    | {name: partial(trainer_of, name, max_tokens=5) for name in [*MODELS, "masked"]}
    | {name: partial(fine_tuner, name) for name in ("clinicalbert", "bilstm")}
    | {"pretraining": pretrainer}
    | {"-".join(run): partial(nested_trainer, *run, random_patients(3)) for run in RUNS}
)
BY_DEVICE = (
    chunked_attention.CHUNK_VALUES,
    convolution.CHUNK_VALUES,
    recurrent.ROWS_LEFT,
    recurrent.FEW_ROWS,
    text_encoder.GROUP_TOKENS,
)


@pytest.fixture
def meta(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: tensor.is_meta))
    monkeypatch.setattr(torch, "autocast", lambda *arguments, **options: nullcontext())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *device: False)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (6, 0))
    for sizes in BY_DEVICE:
        monkeypatch.setitem(sizes, "meta", sizes["cuda"])
    return torch.device("meta")


@pytest.mark.parametrize("name", [*TRAINERS, "msmn in chunks"])
def test_a_step_reads_nothing_back_from_its_device(name, meta, monkeypatch):
    if name.endswith("in chunks"):
        monkeypatch.setattr(label_attention, "WHOLE_QUERIES", 0)
    trainer = TRAINERS[name.split()[0]](meta)

    assert trainer.step(np.arange(3)).is_meta


@pytest.mark.parametrize("optimiser", ["adamw", "bert_adam"])
def test_in_float16_the_kernel_itself_skips_a_step_that_overflowed(optimiser):
    given = small_trainer("cnn", torch.device("cpu"), optimiser=optimiser)
    trainer, bias = Trainer(given.model, given.task, given.options, torch.float16), given.model.output.bias
    before = bias.detach().clone()

    overflow = bias.register_hook(lambda gradient: gradient * torch.inf)
    trainer.step(np.arange(8))
    assert torch.equal(bias, before)
    assert trainer.scaler.get_scale() == 2**15

    overflow.remove()
    trainer.step(np.arange(8))
    assert (bias != before).all()
    assert bias.isfinite().all()

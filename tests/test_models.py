"""The papers' heads against their authors' values, and one contract for every neural model."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from benchmarks.plain_models import PlainTransIcd
from benchmarks.stock_layers import stock_layers
from clinrepro.layers.label_attention import attention_weights
from clinrepro.layers.ragged import Ragged
from clinrepro.models import caml, leam, transicd
from clinrepro.tasks.coding_model import Batch, Tokens
from clinrepro.tasks.coding_neural import CodingTask
from clinrepro.training.loop import Trainer
from invented import coding_data, documents
from small_models import NEURAL, small, small_trainer

CPU = torch.device("cpu")
NEAR = {"atol": 1e-5, "rtol": 0}


def flat(notes):
    return torch.tensor([row for note in notes for row in note])


def test_transicd_head_and_ldam_loss_equal_the_authors(authors):
    case = authors["transicd_head"]
    lexicon = replace(coding_data(width=8).lexicon, training_notes=case["n_l"])
    model = transicd.build(transicd.Options(embedding_size=8, attention_size=16), lexicon).eval()
    names = {
        "queries.weight": "u_l",
        "keys.bias": "b",
        "attention.output.weight": "w_l",
        "attention.output.bias": "b_l",
    }
    weights = {ours: torch.tensor(case[theirs]) for ours, theirs in names.items()}
    model.head.load_state_dict(weights | {"keys.weight": torch.tensor(case["W"]).T})
    hidden, truth = flat(case["H"]), torch.tensor(case["y"]).float()
    model.encoder.forward = lambda x, layout: hidden
    tokens = Tokens.of(documents([[2] * 5, [2] * 3]), CPU)

    alphas = attention_weights(model.head.queries(model.head.keys(hidden).tanh()), tokens.layout)
    assert_close([alpha[0].T for alpha in alphas], [torch.tensor(alpha) for alpha in case["alpha"]], **NEAR)
    assert_close(model(tokens), torch.tensor(case["s"]), **NEAR)
    assert_close(model(tokens) - truth * model.margins, torch.tensor(case["s_ldam"]), **NEAR)
    assert model.objective(Batch(tokens, truth)).item() == pytest.approx(case["training_loss"], abs=1e-5)


def test_caml_in_one_batch_equals_the_authors_on_each_note_alone(authors, device):
    case = authors["caml_head"]
    lexicon = replace(coding_data().lexicon, vectors=np.ones((6, 4), np.float32))
    model = caml.build(caml.Options(embedding_size=4, filters=8, window=4), lexicon).eval()
    names = {
        "convolution.filters.weight": "conv_weight",
        "convolution.filters.bias": "conv_bias",
        "queries.weight": "u_l",
        "head.output.weight": "w_l",
        "head.output.bias": "b_l",
    }
    model.load_state_dict(
        {ours: torch.tensor(case[theirs]) for ours, theirs in names.items()}
        | {"words.weight": flat(case["x"])}
    )
    model.to(device)

    features, _ = model.convolution(flat(case["x"]).to(device), Ragged(np.array([5, 3]), device))
    assert_close(features.tanh().cpu(), flat(case["H"]), **NEAR)
    assert_close(
        model(Tokens.of(documents([range(5), range(5, 8)]), device)).cpu(), torch.tensor(case["s"]), **NEAR
    )


def test_transicd_equals_pytorchs_padded_transformer_in_loss_and_gradients(device):
    data = coding_data()
    options = small("transicd", layers=2, dropout=0, freeze_embedding=False)[1]
    fast = transicd.build(options, data.lexicon).to(device, torch.float64)
    for parameter in fast.encoder.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    plain = PlainTransIcd(fast)
    batch = CodingTask(data, options, device).batch(np.arange(8))
    batch = replace(batch, truth=batch.truth.double())
    padded = nn.utils.rnn.pad_sequence(batch.tokens.layout.split(batch.tokens.ids), batch_first=True)

    losses = fast.objective(batch), plain.loss(padded, batch.truth)
    sum(losses).backward()

    assert_close(*losses)
    assert_close(
        *({name: weight.grad for name, weight in model.named_parameters()} for model in (fast, plain))
    )


@pytest.mark.parametrize("pooling", ["code_attention", "mean"])
def test_rounding_a_batch_up_with_filler_changes_no_loss_or_gradient(device, pooling):
    data, rows = coding_data(), np.arange(8)
    options = small("transicd", dropout=0, pooling=pooling, max_tokens=40)[1]
    model, task = transicd.build(options, data.lexicon).to(device), CodingTask(data, options, device)
    rounded = task.rounded_batch([torch.from_numpy(array).to(device) for array in task.rounded_arrays(rows)])

    losses = [model.objective(batch) for batch in (rounded, task.batch(rows))]

    assert len(rounded.tokens.ids) % 40 == 0
    assert_close(*losses)
    assert_close(*(torch.autograd.grad(loss, list(model.encoder.parameters())) for loss in losses))


@pytest.mark.cuda
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.05), ("float16", 0.05)]
)
def test_replayed_training_follows_plain_training(device, precision, tolerance, monkeypatch):
    settings = {"epochs": 3, "dropout": 0, "max_tokens": 16, "micro_batch_size": 6, "precision": precision}
    replayed = trained("transicd", device, **settings)[1].curves
    monkeypatch.setattr(transicd.TransIcd, "replayable", False)
    plain = trained("transicd", device, **settings)[1].curves

    for name in ("train_loss", "dev_loss"):
        assert [point[name] for point in replayed] == pytest.approx(
            [point[name] for point in plain], abs=tolerance
        )


@pytest.mark.cuda
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_each_replay_draws_new_dropout(device):
    data, options = coding_data(), small("transicd", learning_rate=1e-30, weight_decay=0)[1]
    task = CodingTask(data, options, device)
    trainer = Trainer(transicd.build(options, data.lexicon).to(device), task, options, task.precision)

    assert len({trainer.step(np.arange(8)).item() for _ in range(4)}) == 4


@pytest.mark.parametrize("positions", [True, False])
def test_transicd_sees_word_order_only_through_its_positions(positions):
    model = transicd.build(small("transicd", positions=positions)[1], coding_data().lexicon).eval()

    ahead, behind = model(Tokens.of(documents([[2, 3, 4, 5], [5, 4, 3, 2]]), CPU))

    assert torch.allclose(ahead, behind, atol=1e-6) != positions


def test_leams_label_vectors_start_as_the_mean_of_their_titles_known_words():
    lexicon = replace(coding_data().lexicon, texts=documents([[4, 1, 7], [1], [1]]))
    model = leam.build(small("leam")[1], lexicon)

    assert_close(model.labels.weight[0], (model.words.weight[4] + model.words.weight[7]) / 2)
    assert not torch.equal(model.labels.weight[1], model.labels.weight[2])


@pytest.mark.parametrize("name", [name for name in NEURAL if name not in ("transicd", "msmn")])
def test_our_layers_equal_the_benchmarks_stock_ones_in_loss_and_gradients(name, device):
    trainer = small_trainer(name, device)
    model, batch = trainer.model.double().eval(), trainer.task.batch(np.arange(8))
    if "laat" in name:  # the stock LSTM reads padding
        batch = replace(batch, tokens=Tokens.of(documents(np.arange(24).reshape(8, 3) + 2), device))
    batch = replace(batch, truth=batch.truth.double())
    weights = [it for key, it in model.named_parameters() if it.requires_grad and not key.startswith("lstm.")]
    for layer in model.modules():
        layer.training = isinstance(layer, nn.RNNBase)  # or cuDNN keeps nothing for a backward pass

    ours = model.objective(batch)
    with stock_layers(model):
        stock = model.objective(batch)

    assert_close(ours, stock)
    assert_close(*(torch.autograd.grad(loss, weights) for loss in (ours, stock)))


@pytest.mark.parametrize("name", NEURAL)
def test_a_note_scores_the_same_alone_as_beside_a_long_one(name, device):
    module, options = small(name)
    model = (
        module.build(options, coding_data(texts=options.texts_per_code).lexicon)
        .to(device, torch.float64)
        .eval()
    )
    notes = [[5, 6], np.arange(200) % 28 + 2, [1]]

    alone = torch.cat([model(Tokens.of(documents([note]), device)) for note in notes])

    assert_close(model(Tokens.of(documents(notes), device)), alone)


def trained(name, device, **settings):
    trainer = small_trainer(name, device, **settings)
    return trainer.model, trainer.fit(0)


def pieces_that_fit(name, device, is_too_much, **settings):
    """Train while batches of some sizes run out of memory, and check that the losses are unchanged."""
    settings |= {"epochs": 2, "dropout": 0, "precision": "float32"}
    whole, short = (small_trainer(name, device, **settings) for _ in range(2))
    forward = short.model.forward

    def limited(tokens):
        logits = forward(tokens)
        if is_too_much(len(logits)):
            raise torch.OutOfMemoryError("CUDA out of memory")
        return logits

    short.model.forward = limited
    losses = [[point["dev_loss"] for point in trainer.fit(0).curves] for trainer in (whole, short)]
    assert losses[1] == pytest.approx(losses[0], abs=2e-3)
    return short.history.micro_batch_size_that_fit


@pytest.mark.parametrize("name", ["transicd", "caml"])
def test_training_and_prediction_go_on_when_memory_runs_out(name, device):
    assert pieces_that_fit(name, device, lambda notes: notes > 5) == 4


@pytest.mark.cuda
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_training_goes_on_when_memory_runs_out_as_a_later_graph_is_recorded(device):
    def is_recording_the_last_batch(notes):
        return notes == 16 and torch.cuda.is_current_stream_capturing()

    assert pieces_that_fit("transicd", device, is_recording_the_last_batch, batch_size=20) == 8


@pytest.mark.parametrize("name", NEURAL)
def test_learns_a_word_that_gives_the_code_away(name, device):
    _, history = trained(name, device, epochs=25)

    assert history.curves[-1]["dev_f1_micro_at_half"] > 0.9


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("name", NEURAL)
def test_the_same_seed_gives_the_same_weights(name, device, precision):
    if (device.type, precision) == ("cpu", "float16"):
        precision = "auto"
    first, second = (trained(name, device, epochs=2, precision=precision)[0].state_dict() for _ in range(2))

    assert_close(first, second, atol=0, rtol=0)
